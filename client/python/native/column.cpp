#include "column.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <deque>
#include <unordered_map>

namespace hopsum::python {
namespace {

// These three are laid out as Arrow's C data and C stream interfaces lay down.
struct ArrowSchema {
  const char *format, *name, *metadata;
  int64_t flags, child_count;
  ArrowSchema **children, *dictionary;
  void (*release)(ArrowSchema*);
  void* own;
};

struct ArrowArray {
  int64_t length, null_count, offset, buffer_count, child_count;
  const void** buffers;
  ArrowArray **children, *dictionary;
  void (*release)(ArrowArray*);
  void* own;
};

struct ArrowStream {
  int (*get_schema)(ArrowStream*, ArrowSchema*);
  int (*get_next)(ArrowStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* own;
};

template <class Part>
struct Owned : Part {
  Owned() : Part() {}
  Owned(const Owned&) = delete;
  ~Owned() {
    if (this->release != nullptr) this->release(this);
  }
};

template <class Part>
Part& in_capsule(nb::handle capsule, const char* name) {
  void* part = PyCapsule_GetPointer(capsule.ptr(), name);
  if (part == nullptr) throw nb::python_error();
  return *static_cast<Part*>(part);
}

[[noreturn]] void refuse_damaged() { throw Error(ErrorKind::kInvalidArgument, "the column points outside its data"); }

template <class Value>
Value at(const void* buffer, int64_t index) {
  Value value;
  std::memcpy(&value, static_cast<const uint8_t*>(buffer) + index * sizeof value, sizeof value);
  return value;
}

bool is_valid(const ArrowArray& array, int64_t row) {
  if (array.buffer_count == 0) return false;
  if (array.null_count == 0 || array.buffers[0] == nullptr) return true;
  return (at<uint8_t>(array.buffers[0], (array.offset + row) / 8) >> (array.offset + row) % 8 & 1) != 0;
}

// Reads the rows of arrays of one string or binary type.
class Values {
 public:
  explicit Values(std::string_view format) {
    if (format == "u" || format == "z") {
      kind_ = Kind::kOffsets;
    } else if (format == "U" || format == "Z") {
      kind_ = Kind::kLargeOffsets;
    } else if (format == "vu" || format == "vz") {
      kind_ = Kind::kViews;
    } else if (format.starts_with("w:")) {
      kind_ = Kind::kFixed;
      std::from_chars(format.data() + 2, format.data() + format.size(), width_);
    } else if (format != "n") {
      const std::string found = format == "+s" ? "a table or a struct" : "Arrow's format '" + std::string(format) + "'";
      throw nb::type_error(("expected one column of strings or binary, not " + found).c_str());
    }
  }

  bool has_row(const ArrowArray& array, int64_t row) const { return kind_ != Kind::kNull && is_valid(array, row); }

  ByteView row(const ArrowArray& array, int64_t row) const {
    if (kind_ == Kind::kViews) return viewed(array, row);
    const int64_t begin = start_of(array, row), end = start_of(array, row + 1);
    if (begin < 0 || end < begin) refuse_damaged();
    return {static_cast<const uint8_t*>(array.buffers[array.buffer_count - 1]) + begin,
            static_cast<size_t>(end - begin)};
  }

  // A null row is a message too, of whatever lies in its place, so that each digest lands in its own row.
  MessageRun all_rows(const ArrowArray& array) const {
    MessageRun run{{}, std::vector<uint64_t>(array.length)};
    if (kind_ == Kind::kNull) return {range_over(ByteView()), std::move(run.lengths)};
    if (kind_ == Kind::kViews) {
      std::vector<ByteView> pieces(array.length);
      for (int64_t index = 0; index < array.length; ++index) {
        if (is_valid(array, index)) run.lengths[index] = (pieces[index] = viewed(array, index)).size();
      }
      run.bytes = range_over_all(pieces);
      return run;
    }
    uint64_t size = 0;
    for (int64_t index = 0; index < array.length; ++index) size += run.lengths[index] = row(array, index).size();
    run.bytes = range_over({row(array, 0).data(), size});
    return run;
  }

 private:
  enum class Kind { kNull, kOffsets, kLargeOffsets, kViews, kFixed };

  int64_t start_of(const ArrowArray& array, int64_t row) const {
    row += array.offset;
    if (kind_ == Kind::kFixed) return row * width_;
    return kind_ == Kind::kOffsets ? at<int32_t>(array.buffers[1], row) : at<int64_t>(array.buffers[1], row);
  }

  // A view is a length and up to 12 bytes, or else a length, a prefix, a buffer and an offset. The array's last buffer
  // has the sizes of those.
  static ByteView viewed(const ArrowArray& array, int64_t row) {
    const uint8_t* view = static_cast<const uint8_t*>(array.buffers[1]) + 16 * (array.offset + row);
    const uint64_t size = at<uint32_t>(view, 0);
    if (size <= 12) return {view + 4, size};
    const int64_t buffer = at<uint32_t>(view, 2), offset = at<uint32_t>(view, 3);
    if (buffer >= array.buffer_count - 3 || offset + size > at<uint64_t>(array.buffers[array.buffer_count - 1], buffer))
      refuse_damaged();
    return {static_cast<const uint8_t*>(array.buffers[2 + buffer]) + offset, size};
  }

  Kind kind_ = Kind::kNull;
  int64_t width_ = 0;
};

int64_t dictionary_index(char format, const ArrowArray& array, int64_t row) {
  const void* indices = array.buffers[1];
  row += array.offset;
  switch (format) {
    case 'c':
      return at<int8_t>(indices, row);
    case 'C':
      return at<uint8_t>(indices, row);
    case 's':
      return at<int16_t>(indices, row);
    case 'S':
      return at<uint16_t>(indices, row);
    case 'i':
      return at<int32_t>(indices, row);
    case 'I':
      return at<uint32_t>(indices, row);
    default:
      return at<int64_t>(indices, row);
  }
}

// All of a column's chunks, held until it is destroyed.
class Column {
 public:
  explicit Column(nb::handle column) {
    if (nb::hasattr(column, "__arrow_c_array__")) {
      capsules_ = column.attr("__arrow_c_array__")();
      schema = &in_capsule<ArrowSchema>(capsules_[0], "arrow_schema");
      add(in_capsule<ArrowArray>(capsules_[1], "arrow_array"));
    } else if (nb::hasattr(column, "__arrow_c_stream__")) {
      capsules_ = column.attr("__arrow_c_stream__")();
      read(in_capsule<ArrowStream>(capsules_, "arrow_array_stream"));
    } else {
      throw nb::type_error((std::string("expected an Arrow column, not ") + nb::inst_name(column).c_str()).c_str());
    }
  }

  Values values() const { return Values((schema->dictionary != nullptr ? schema->dictionary : schema)->format); }

  const ArrowSchema* schema = &streamed_schema_;
  std::vector<const ArrowArray*> chunks;
  uint64_t rows = 0;

 private:
  void read(ArrowStream& stream) {
    const auto check = [&](int code) {
      if (code == 0) return;
      const char* why = stream.get_last_error(&stream);
      throw Error(ErrorKind::kIo, std::string("the column could not be read: ") + (why ? why : std::strerror(code)));
    };
    check(stream.get_schema(&stream, &streamed_schema_));
    values();  // so that a wrong type is refused before all of it is fetched
    for (;;) {
      ArrowArray& chunk = streamed_.emplace_back();
      check(stream.get_next(&stream, &chunk));
      if (chunk.release == nullptr) return;
      add(chunk);
    }
  }

  void add(const ArrowArray& chunk) {
    if (chunk.length > 0) chunks.push_back(&chunk);
    rows += chunk.length;
  }

  nb::object capsules_;
  Owned<ArrowSchema> streamed_schema_;
  std::deque<Owned<ArrowArray>> streamed_;
};

// A bit for each row, set unless it is null.
class Validity {
 public:
  explicit Validity(uint64_t rows) : bits_((rows + 7) / 8) { std::ranges::fill(bits_.room, 0xFF); }

  void clear(uint64_t row) {
    bits_.room[row / 8] &= ~(1 << row % 8);
    has_nulls_ = true;
  }
  bool has(uint64_t row) const { return (bits_.room[row / 8] >> row % 8 & 1) != 0; }
  nb::object bitmap() const { return has_nulls_ ? nb::object(bits_.object) : nb::none(); }

 private:
  NewBytes bits_;
  bool has_nulls_ = false;
};

void hash_plain(ProcessEngine& engine, const Column& column, const Parameters& parameters, Validity& validity,
                MutableBytes digests) {
  const Values values = column.values();
  std::vector<MessageRun> runs;
  std::vector<uint64_t> nulls;
  without_gil([&] {
    uint64_t first = 0;
    for (const ArrowArray* chunk : column.chunks) {
      runs.push_back(values.all_rows(*chunk));
      for (int64_t row = 0; row < chunk->length; ++row) {
        if (values.has_row(*chunk, row)) continue;
        validity.clear(first + row);
        nulls.push_back(first + row);
      }
      first += chunk->length;
    }
  });
  engine.hash_batch(std::move(runs), parameters, digests);
  // What lies under a null may be data that was meant to be gone.
  for (const uint64_t row : nulls) std::ranges::fill(digests.subspan(row * parameters.length, parameters.length), 0);
}

// Only the values that rows use are hashed, once for each chunk.
void hash_dictionary(ProcessEngine& engine, const Column& column, const Parameters& parameters, Validity& validity,
                     MutableBytes digests) {
  const Values values = column.values();
  std::vector<ByteView> used;
  std::vector<size_t> places(column.rows);
  std::vector<MessageRun> run(1, {{}, {}});
  without_gil([&] {
    uint64_t row = 0;
    for (const ArrowArray* chunk : column.chunks) {
      const ArrowArray& dictionary = *chunk->dictionary;
      std::unordered_map<int64_t, size_t> known;
      for (int64_t index = 0; index < chunk->length; ++index, ++row) {
        const bool has_index = is_valid(*chunk, index);
        const int64_t entry = has_index ? dictionary_index(column.schema->format[0], *chunk, index) : 0;
        if (has_index && (entry < 0 || entry >= dictionary.length)) refuse_damaged();
        if (!has_index || !values.has_row(dictionary, entry)) {
          validity.clear(row);
          continue;
        }
        const auto [place, is_new] = known.try_emplace(entry, used.size());
        if (is_new) run[0].lengths.push_back(used.emplace_back(values.row(dictionary, entry)).size());
        places[row] = place->second;
      }
    }
    run[0].bytes = range_over_all(used);
  });
  const size_t length = parameters.length;
  const NewBytes distinct(used.size(), length);
  engine.hash_batch(std::move(run), parameters, distinct.room);
  without_gil([&] {
    for (uint64_t row = 0; row < column.rows; ++row) {
      if (validity.has(row)) {
        std::memcpy(&digests[row * length], &distinct.room[places[row] * length], length);
      } else {
        std::memset(&digests[row * length], 0, length);
      }
    }
  });
}

}  // namespace

nb::tuple hash_column(ProcessEngine& engine, nb::handle source, const Parameters& parameters) {
  const Column column(source);
  const NewBytes digests(column.rows, parameters.length);
  Validity validity(column.rows);
  (column.schema->dictionary != nullptr ? hash_dictionary : hash_plain)(engine, column, parameters, validity,
                                                                        digests.room);
  return nb::make_tuple(column.rows, validity.bitmap(), digests.object);
}

}  // namespace hopsum::python
