// Cuts a batch of images into the pieces that tasks work on.
#pragma once

#include "backends/cpu/routines/matrix.h"

namespace rushlight::cpu {

/// Several whole images, or a rectangle of one.
struct Patch {
  Range images, rows, columns;

  int64_t area() const { return rows.count * columns.count; }
  int64_t size() const { return images.count * area(); }
};

class Patches {
 public:
  /// No patch has many more than `most` points.
  Patches(int64_t images, int64_t rows, int64_t columns, int64_t most)
      : whole_{images, rows, columns},
        each_{even_piece(images, most / (rows * columns)), 0, even_piece(columns, most)} {
    each_.rows = even_piece(rows, most / each_.columns);
    counts_ = {ceil_div(images, each_.images), ceil_div(rows, each_.rows), ceil_div(columns, each_.columns)};
  }

  int64_t count() const { return counts_.images * counts_.rows * counts_.columns; }
  int64_t largest() const { return each_.images * each_.rows * each_.columns; }
  bool keeps_rows_whole() const { return counts_.columns == 1; }

  Patch operator[](int64_t index) const {
    const int64_t band = index / counts_.columns;
    return {piece(band / counts_.rows, each_.images, whole_.images),
            piece(band % counts_.rows, each_.rows, whole_.rows),
            piece(index % counts_.columns, each_.columns, whole_.columns)};
  }

 private:
  struct Extents {
    int64_t images = 0, rows = 0, columns = 0;
  };
  Extents whole_, each_, counts_;
};

}  // namespace rushlight::cpu
