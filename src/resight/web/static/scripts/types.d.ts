// Types for the JSDoc annotations: the HTTP API's responses, and the page's state.

type VNode = import("./core/dom.js").VNode;
type Child = import("./core/dom.js").Child;

/** [left, top, right, bottom] in pixels of the full-size image. */
type Box = number[];
type Point = number[];
type Size = { width: number; height: number };
type Verdict = "match" | "possible" | "no";
type Mark = "confirmed" | "rejected";
type Fields = Record<string, unknown>;
type TimeSpan = { first_timestamp: number | null; last_timestamp: number | null };

interface Entry {
  id: number;
  source_id: string;
  source_name: string;
  path: string | null;
  kind: "crop" | "scene" | "track" | "live";
  box_xyxy: Box | null;
  start_s: number | null;
  end_s: number | null;
  box_time_s: number | null;
  timestamp: number | null;
  camera: string | null;
  person: string | null;
  /** All tracks of a merged hit. */
  ids?: number[];
  score?: number;
  verdict?: Verdict | null;
}
interface Track extends Entry {
  /** Rows of [time_s, left, top, right, bottom]. */
  trajectory: number[][];
}
interface Hit extends Entry {
  ids: number[];
  score: number;
  verdict: Verdict | null;
  reason: string | null;
  mark: Mark | null;
}
interface Source {
  id: string;
  name: string;
  path: string | null;
  kind: "video" | "image" | "stream";
  entries: number;
  camera: string | null;
  timestamp: number | null;
  duration_s: number | null;
  cover_id: number | null;
  width: number | null;
  height: number | null;
  problem: string | null;
}
interface Overview extends TimeSpan {
  name: string;
  entries: number;
  cameras: Record<string, number>;
  adds_by_path: boolean;
  add_from: string[];
  largest_upload: number;
  largest_video_upload: number;
  can_sign_out: boolean;
}
interface FilterValues {
  camera: string | null;
  after: string | null;
  before: string | null;
}
interface Review {
  id: string;
  revision: number;
  title: string;
  person: string | null;
  query: { image_count: number };
  filters: FilterValues & { top: number };
  found: boolean | null;
  threshold: number | null;
  possible_threshold: number | null;
  searched: number;
  is_stale: boolean;
  can_undo: boolean;
  hits: Hit[];
  confirmed: Entry[];
  rejected: Entry[];
  warnings: string[];
}
interface ReviewSummary {
  id: string;
  title: string;
  updated_at: number;
  confirmed_count: number;
  rejected_count: number;
}
interface Person extends TimeSpan {
  name: string;
  entries: number;
  cover_id: number;
}
interface Group extends TimeSpan {
  ids: number[];
  person: string | null;
  is_corrected: boolean;
  best_view: Entry;
  cameras: string[];
}
interface ForgetPreview {
  /** The name that is removed too. */
  person: string | null;
  entries: Entry[];
  possible: Entry[];
  rejected: Entry[];
  reviews: { id: string; title: string }[];
  uploads: string[];
}
interface Job {
  id: number;
  path: string;
  state: "waiting" | "running" | "done" | "stopped" | "failed" | "interrupted";
  done: number;
  total: number;
  kept_entries: number;
  kept_files: number;
  created_at: number;
  result: { unchanged: number; skip_reasons: Record<string, string>; warnings: string[] } | null;
  error: string | null;
}
interface Stream {
  id: number;
  url: string;
  camera: string;
  state: "connecting" | "connected" | "disconnected" | "ended" | "failed";
  reason: string | null;
  people: number;
}
interface StreamFrame extends Size {
  picture: string | null;
  people: { track_id: number; box_xyxy: Box; verdict: Verdict | null }[];
}
interface Watch {
  review_id: string;
  title: string;
}
interface Alert extends Watch {
  id: number;
  camera: string;
  timestamp: number;
  score: number;
  verdict: Verdict;
  picture: string;
}

/** The values of the filter form's fields. */
type FilterForm = Record<
  "camera" | "afterDate" | "afterTime" | "beforeDate" | "beforeTime",
  string
>;
type Page<Item> = { items: Item[]; nextCursor: string | null };

/** A query image. Unlike its reviews, it is not stored, so it does not survive a reload. */
interface Photo extends Size {
  file: File;
  picture: string;
  isScene: boolean;
  box: Box | null;
  detections: Box[];
  /** The last box of each review that was started from this image, by review id. */
  reviewBoxes: Record<string, Box | null>;
  mask: { picture: string; box: Box; suggestedBox: Box } | null;
  hint: string;
}
interface Dialog<Data = any> {
  id: number;
  data: Data;
  error: string;
  isPending: boolean;
  /** Aborted when the dialog closes. */
  controller: AbortController;
  render(dialog: Dialog<Data>): VNode;
}
interface Upload {
  fileCount: number;
  sentFileCount: number;
  fraction: number;
  controller: AbortController;
}

interface State {
  route: { view: string; parameter: string };
  overview: Overview | null;
  notification: { id: number; text: string; isError: boolean } | null;
  dialogs: Dialog[];
  /** The card whose controls are in the tab order. */
  activeCardId: string;
  /** The box that is being dragged or moved, before it is applied. */
  draftBox: Box | null;
  isTouchDrawing: boolean;

  photo: Photo | null;
  review: Review | null;
  reviewFilters: FilterForm;
  reviews: ReviewSummary[];
  pendingReviewRequests: number;
  showsNonMatches: boolean;

  filters: FilterForm;
  entries: Page<Entry> | null;
  sources: Page<Source> | null;
  sourceKind: string;
  people: Page<Person> | null;
  peopleQuery: string;
  groups: { groups: Group[]; entries: number; brief_count: number } | null;
  groupsError: string;
  visibleGroupCount: number;
  selectedGroupIds: number[];

  jobs: Job[];
  /** The job whose result is shown above every view until it is dismissed. */
  bannerJobId: number | null;
  upload: Upload | null;
  uploadWarning: string;

  streams: Stream[];
  frames: Record<string, StreamFrame>;
  watches: Watch[];
  alerts: Alert[];
  lastSeenAlertId: number;
}
