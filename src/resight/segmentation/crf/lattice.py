"""A Gaussian filter over position and colour in linear time: the permutohedral lattice.

Adams, Baek and Davis (2010) embed the lattice in a plane of one more dimension. Here it is sheared
onto the integer grid, where a point's simplex is a walk across its unit cube, one axis at a time,
in the order of its fractions. A vertex is then one integer, and its neighbours are a stride away.
"""

import numpy as np
from numpy.typing import NDArray

from resight.segmentation.crf.jit import jit_compile
from resight.type_aliases import Float32Array, Uint8Array

type IndexArray = NDArray[np.uint32]  # unsigned, so that Numba omits its negative-index check
type KeyArray = NDArray[np.int64]

_AXIS_COUNT = 5  # x, y, red, green, blue
_CORNER_COUNT = _AXIS_COUNT + 1
_KEY_BITS = 12  # per axis: room for 4,000 sigmas
_FRACTION_BITS = 16
_AXIS_BITS = 3
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # Fibonacci hashing: 2 ** 64 over the golden ratio
_INITIAL_CAPACITY = 1 << 14  # vertices; most images need fewer, and a small table stays in cache


class PermutohedralLattice:
    """Filters (height, width) values by the distance of pixels in position and colour."""

    def __init__(self, pixels: Uint8Array, position_sigma: float, colour_sigma: float) -> None:
        sigmas = np.array([position_sigma] * 2 + [colour_sigma] * 3)
        shear = np.rint(_compute_shear_matrix() / sigmas * 2**_FRACTION_BITS).astype(np.int64)
        pixels = np.array(pixels, order="C")  # one layout, so one compilation
        self._corners = np.empty((pixels.size // 3, _CORNER_COUNT), np.uint32)
        self._weights = np.empty(self._corners.shape, np.float32)
        capacity, vertices = _INITIAL_CAPACITY // 4, 0
        while not vertices:
            capacity *= 4
            keys, table = np.empty(capacity, np.int64), np.zeros(4 * capacity, np.uint32)
            vertices = _assign_simplices(pixels, shear, keys, table, self._corners, self._weights)
        self._neighbours = np.zeros((_CORNER_COUNT, vertices, 2), np.uint32)
        _link_neighbours(keys, table, self._neighbours)

    def __call__(self, values: Float32Array) -> Float32Array:
        """The sum at each pixel of all `values` times the kernel, up to a constant factor."""
        filtered = np.empty_like(values)
        levels = np.zeros((2, self._neighbours.shape[1]), np.float32)
        _filter_values(
            values.ravel(), self._corners, self._weights, self._neighbours, levels, filtered.ravel()
        )
        return filtered


def _compute_shear_matrix() -> NDArray[np.float64]:
    """(axes, axes): from features in sigmas to the grid, so that one blur is a unit Gaussian."""
    rows, columns = np.indices((_CORNER_COUNT, _AXIS_COUNT))
    plane = (rows <= columns) - rows * (rows == columns + 1)
    plane = plane / np.linalg.norm(plane, axis=0) * np.sqrt(2 / 3)
    return plane[:-1] - plane[-1]


@jit_compile
def _find_slot(keys: KeyArray, table: IndexArray, key: int) -> np.uint64:
    """Return the slot of `table` that holds the row of `key`, or else the first empty one."""
    size, half = np.uint64(len(table)), np.uint64(32)
    slot = (np.uint64(key) * np.uint64(_HASH_MULTIPLIER) >> half) * size >> half
    while table[slot] and keys[table[slot]] != key:
        slot = (slot or size) - np.uint64(1)
    return slot


@jit_compile
def _assign_simplices(
    pixels: Uint8Array,
    shear: KeyArray,
    keys: KeyArray,
    table: IndexArray,
    corners: IndexArray,
    weights: Float32Array,
) -> int:
    """Give each pixel its simplex's corners and barycentric weights.

    Returns the number of vertices, or 0 if `keys` is too short. Vertex 0 stands for all that no
    pixel touches.
    """
    one, vertices, pixel = 1 << _FRACTION_BITS, 1, 0
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            if vertices + _CORNER_COUNT > len(keys):
                return 0
            red, green, blue = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
            key = a = b = c = d = e = 0  # a to e: the fractions, largest first, with their axes
            for axis in range(_AXIS_COUNT):
                coordinate = shear[axis, 0] * x + shear[axis, 1] * y
                coordinate += shear[axis, 2] * red + shear[axis, 3] * green + shear[axis, 4] * blue
                key += coordinate >> _FRACTION_BITS << _KEY_BITS * axis
                new = (coordinate & one - 1) << _AXIS_BITS | axis
                e, d, c = max(e, min(d, new)), max(d, min(c, new)), max(c, min(b, new))
                b, a = max(b, min(a, new)), max(a, new)
            walk, previous_fraction = (a, b, c, d, e, 0), one
            for corner in range(_CORNER_COUNT):
                slot = _find_slot(keys, table, key)
                if not table[slot]:
                    table[slot], keys[vertices] = vertices, key
                    vertices += 1
                fraction, axis = walk[corner] >> _AXIS_BITS, walk[corner] & (1 << _AXIS_BITS) - 1
                corners[pixel, corner] = table[slot]
                weights[pixel, corner] = (previous_fraction - fraction) / one
                key, previous_fraction = key + (1 << _KEY_BITS * axis), fraction
            pixel += 1
    return vertices


@jit_compile
def _link_neighbours(keys: KeyArray, table: IndexArray, neighbours: IndexArray) -> None:
    """Find the two neighbours of each vertex along each axis, and then along the diagonal."""
    diagonal = 0
    for direction in range(_CORNER_COUNT):
        stride = 1 << _KEY_BITS * direction if direction < _AXIS_COUNT else diagonal
        diagonal += stride
        for vertex in range(1, neighbours.shape[1]):
            ahead = table[_find_slot(keys, table, keys[vertex] + stride)]
            if ahead:
                neighbours[direction, vertex, 0] = ahead
                neighbours[direction, ahead, 1] = vertex


@jit_compile
def _filter_values(
    values: Float32Array,
    corners: IndexArray,
    weights: Float32Array,
    neighbours: IndexArray,
    levels: Float32Array,
    out: Float32Array,
) -> None:
    """Splat onto the vertices, blur in each direction between the two rows of `levels`, slice."""
    for pixel in range(len(values)):
        value = values[pixel]
        for corner in range(_CORNER_COUNT):
            levels[0, corners[pixel, corner]] += weights[pixel, corner] * value
    for direction in range(_CORNER_COUNT):
        source_row = direction & 1
        for vertex in range(levels.shape[1]):
            ahead, behind = neighbours[direction, vertex, 0], neighbours[direction, vertex, 1]
            neighbour_sum = levels[source_row, ahead] + levels[source_row, behind]
            levels[1 - source_row, vertex] = (
                levels[source_row, vertex] + np.float32(0.5) * neighbour_sum
            )
    for pixel in range(len(values)):
        total = np.float32(0)
        for corner in range(_CORNER_COUNT):
            total += weights[pixel, corner] * levels[0, corners[pixel, corner]]
        out[pixel] = total
