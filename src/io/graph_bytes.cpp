#include "io/graph_bytes.h"

#include "io/fields.h"
#include "io/file_limits.h"

namespace rushlight::io {
namespace {

template <class T>
concept Enumeration = std::is_enum_v<T>;

/// Text ends up in messages, which C and Python must be able to hold.
bool is_plain_utf8(std::string_view text) {
  constexpr uint32_t kLeastCode[] = {0, 0, 0x80, 0x800, 0x10000};
  for (size_t at = 0; at < text.size();) {
    const auto first = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(first);
    if (first == 0 || length == 1 || length > 4) return false;
    uint32_t code = first & (0x7F >> length);
    for (int part = 1; part < length; ++part, ++at) {
      if (at == text.size() || (text[at] & 0xC0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3F);
    }
    if (code < kLeastCode[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
  }
  return true;
}

class GraphWriter {
 public:
  void operator()(auto&... items) { (write(items), ...); }

  std::string bytes;

 private:
  void write(int64_t value) {
    uint64_t rest = static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
    for (; rest >= 0x80; rest >>= 7) bytes.push_back(static_cast<char>(rest | 0x80));
    bytes.push_back(static_cast<char>(rest));
  }
  void write(bool flag) { write(int64_t{flag}); }
  void write(std::string_view text) {
    write(std::ssize(text));
    bytes += text;
  }
  void write(std::string& text) {
    if (!is_plain_utf8(text)) fail(ErrorKind::Value, "export: a name holds a NUL, or is not UTF-8 text");
    write(std::string_view(text));
  }
  void write(std::vector<char>& raw) { write(std::string_view(raw.data(), raw.size())); }

  template <class T>
  void write(std::vector<T>& items) {
    write(std::ssize(items));
    for (T& item : items) write(item);
  }
  template <class... Choices>
  void write(std::variant<Choices...>& choice) {
    write(Vocabulary<std::variant<Choices...>>::kWords[choice.index()]);
    std::visit([&](auto& chosen) { write(chosen); }, choice);
  }
  template <Enumeration T>
  void write(T& value) {
    ensure(!word_for(value).empty(), "the format has a word for each choice");
    write(word_for(value));
  }
  template <class T>
  requires std::is_class_v<T>
  void write(T& structure) { fields(*this, structure); }
};

class GraphReader {
 public:
  explicit GraphReader(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&... items) { (read(items), ...); }
  bool is_done() const { return rest_.empty(); }

 private:
  void read(int64_t& value) {
    uint64_t folded = 0;
    for (int shift = 0;; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      if (shift == 63 && byte > 1) fail_damaged("an integer has more than 64 bits");
      folded |= static_cast<uint64_t>(byte & 0x7F) << shift;
      if (byte < 0x80) break;
    }
    value = static_cast<int64_t>(folded >> 1 ^ (0 - (folded & 1)));
  }

  std::string_view take(int64_t count) {
    if (count < 0 || count > std::ssize(rest_)) fail_damaged("its graph ends too soon");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  int64_t integer() {
    int64_t value = 0;
    read(value);
    return value;
  }
  std::string_view text() {
    const std::string_view found = take(integer());
    if (!is_plain_utf8(found)) fail_damaged("a name is not UTF-8 text");
    return found;
  }

  void read(bool& flag) {
    const int64_t value = integer();
    if (value != 0 && value != 1) fail_damaged("a flag is {}", value);
    flag = value == 1;
  }
  void read(std::string& value) { value = text(); }
  void read(std::vector<char>& raw) {
    const std::string_view found = take(integer());
    raw.assign(found.begin(), found.end());
  }

  template <class T>
  void read(std::vector<T>& items) {
    const int64_t count = integer();
    if (count < 0 || count > std::ssize(rest_)) fail_damaged("a list claims {} items", count);
    if ((items_ += count) > kMostListItems)
      fail_damaged("its graph has more than {} items, which is the limit", kMostListItems);
    constexpr int kNests = std::is_same_v<T, Step> ? 1 : 0;
    if ((depth_ += kNests) > kMostNestedBlocks + 1)
      fail_damaged("its branches and loops nest more than {} deep, which is the limit", kMostNestedBlocks);
    while (std::ssize(items) < count) read(items.emplace_back());
    depth_ -= kNests;
  }
  template <class... Choices>
  void read(std::variant<Choices...>& choice) {
    using Words = Vocabulary<std::variant<Choices...>>;
    const std::string_view word = text();
    const std::string_view* known = Words::kWords;
    if (!((*known++ == word && (read(choice.template emplace<Choices>()), true)) || ...))
      fail_unknown(Words::kWhat, word);
  }
  template <Enumeration T>
  void read(T& value) {
    const std::string_view word = text();
    const auto known = std::ranges::find(Vocabulary<T>::kWords, word, &Word<T>::second);
    if (known == std::end(Vocabulary<T>::kWords)) fail_unknown(Vocabulary<T>::kWhat, word);
    value = known->first;
  }
  template <class T>
  requires std::is_class_v<T>
  void read(T& structure) { fields(*this, structure); }

  std::string_view rest_;
  int64_t items_ = 0;
  int depth_ = 0;
};

}  // namespace

std::string encode_graph(Contents contents) {
  GraphWriter writer;
  writer(contents);
  return std::move(writer.bytes);
}

Contents decode_graph(std::string_view bytes) {
  Contents contents;
  GraphReader reader(bytes);
  reader(contents);
  if (!reader.is_done()) fail_damaged("bytes are left over after its graph");
  return contents;
}

}  // namespace rushlight::io
