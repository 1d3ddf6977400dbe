// Which elements a block moves. The grid's x runs along the stored rows, and its y along the columns.
#pragma once

constexpr int TileRows = 16;

struct Tile {
    int source_top, top, left;  // of the tile in x and in y
    int rows, columns;          // fewer than a whole tile's at the matrix's edge
};

// `copies` blocks in a row take the same source tile.
template <int Width>
__device__ Tile this_tile(int rows, int columns, int copies) {
    int source_top = blockIdx.x / copies * TileRows, top = blockIdx.x * TileRows, left = blockIdx.y * Width;
    return {source_top, top, left, min(TileRows, rows - top), min(Width, columns - left)};
}

// `order` is null unless the rows are gathered.
template <class Index>
__device__ int source_row(const Tile& tile, const Index* order, int row) {
    return tile.source_top + (order ? order[row] : row);
}
