// A minimal virtual DOM. Strings become text nodes only, so user input is never parsed as HTML.
// Elements are patched in place, which preserves focus, scroll position and video playback.

/**
 * @typedef {object} SpecialProps
 * @property {string | number} [key] Identifies the element among its siblings.
 * @property {Record<string, string | number>} [style] Set through the CSSOM, as the CSP requires.
 * @property {(element: any) => void} [onMount] Called once, after the element is connected.
 * @typedef {SpecialProps & Record<string, unknown>} Props
 * @typedef {{ tag: string, props: Props, children: Child[] }} VNode
 * @typedef {VNode | string | null | undefined | false | ChildList} Child
 * @typedef {Child[]} ChildList
 */

/** @type {WeakMap<Node, { key: string, props: Props }>} */
const renderedProps = new WeakMap();

/**
 * Create a virtual element. `h` is the conventional name of this function (hyperscript).
 * @param {string} selector A tag name followed by any classes, such as "button.primary".
 * @param {Props} [props] Attributes, and event handlers such as `onclick`.
 * @param {Child[]} children
 * @returns {VNode}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const className = [...classNames, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: className || null }, children };
}

/**
 * Patch the children of `parent` to equal `children`.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patchChildren(parent, children) {
  const vnodes = new Map(assignKeys(children, ""));
  const existingNodes = new Map();
  for (const node of [...parent.childNodes]) {
    const key = renderedProps.get(node)?.key ?? "";
    if (vnodes.has(key)) existingNodes.set(key, node);
    else node.remove();
  }
  let nextNode = parent.firstChild;
  for (const [key, vnode] of vnodes) {
    const isText = typeof vnode === "string";
    const node =
      existingNodes.get(key) ?? (isText ? new Text() : document.createElement(vnode.tag));
    if (node === nextNode) nextNode = node.nextSibling;
    else parent.insertBefore(node, nextNode);
    if (isText) {
      if (node.data !== vnode) node.data = vnode;
    } else {
      patchChildren(node, vnode.children);
      patchProps(node, renderedProps.get(node)?.props ?? {}, vnode.props);
      if (!existingNodes.has(key)) queueMicrotask(() => vnode.props.onMount?.(node));
    }
    renderedProps.set(node, { key, props: isText ? {} : vnode.props });
  }
}

/**
 * Flatten `children`. One without a `key` is identified by its index, counting omitted siblings.
 * @param {Child[]} children
 * @param {string} prefix
 * @returns {Generator<[string, VNode | string]>}
 */
function* assignKeys(children, prefix) {
  for (const [index, child] of children.entries()) {
    if (!child) continue;
    if (Array.isArray(child)) yield* assignKeys(child, `${prefix}${index}.`);
    else if (typeof child === "string") yield [`${prefix}${index}`, child];
    else yield [`${prefix}${child.tag}:${child.props.key ?? `#${index}`}`, child];
  }
}

/**
 * @param {HTMLElement} element
 * @param {Props} previousProps
 * @param {Props} props
 */
function patchProps(element, previousProps, props) {
  for (const name of Object.keys({ ...previousProps, ...props })) {
    const value = props[name];
    if (name === "key" || name === "onMount" || value === previousProps[name]) continue;
    if (name === "style") {
      for (const [property, propertyValue] of Object.entries(props.style ?? {})) {
        element.style.setProperty(property, String(propertyValue));
      }
    } else if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), dispatchToHandler);
    } else if (name === "checked" || name === "muted") {
      Reflect.set(element, name, value);
    } else if (name === "value") {
      // Assigning an equal value would reset a date field that is being edited.
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? "");
    } else if (
      value === null ||
      value === undefined ||
      (value === false && !name.startsWith("aria-"))
    ) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, String(value));
    }
  }
}

/** @param {Event} event */
function dispatchToHandler(event) {
  const element = /** @type {Node} */ (event.currentTarget);
  const handler = renderedProps.get(element)?.props[`on${event.type}`];
  if (typeof handler === "function") handler(event);
}

/** @param {Event} event */
export const getInput = (event) => /** @type {HTMLInputElement} */ (event.target);

/** @param {string} selector */
export const findElement = (selector) =>
  /** @type {HTMLElement | null} */ (document.querySelector(selector));

/**
 * Return the trimmed value of a form's field.
 * @param {HTMLFormElement} form
 * @param {string} name
 */
export const getFieldValue = (form, name) => String(new FormData(form).get(name) ?? "").trim();
