#include "diagnostics/profile.h"

#include <unistd.h>

#include <deque>

#include "diagnostics/events.h"
#include "diagnostics/json.h"
#include "tensor/observers.h"

namespace rushlight {
namespace {

constexpr size_t kMostSpans = 1'000'000;

struct Span {
  const char* category;
  std::string name;
  int64_t start = 0, end = 0;
  int64_t thread = 0;
  int64_t bytes = 0;      // Allocated less freed.
  std::string arguments;  // JSON.
  std::vector<Place> stack;
};

struct OpenSpan {
  int64_t session;
  Span* span;  // Null if it was dropped.
};
thread_local SmallVector<OpenSpan, 8> open_spans;

int64_t bytes_in_use() { return static_cast<int64_t>(memory_stats().in_use); }

std::string argument_json(const Argument& argument) {
  if (argument.kind == Argument::Kind::Tensor) {
    return fmt::format(R"({{"shape":{},"dtype":"{}"}})", IntSpan(argument.tensor->sizes),
                       name_of(argument.tensor->dtype));
  }
  if (argument.kind == Argument::Kind::Ints) return fmt::format("{}", argument.ints);
  return argument.kind == Argument::Kind::Int ? std::to_string(argument.integer) : "null";
}

std::string span_json(const Span& span) {
  const auto frame = [&](size_t index) {
    return fmt::format("[{},{}]", span.stack[index].file, span.stack[index].line);
  };
  return fmt::format(R"(["{}",{},{},{},{},{},{},{}])", span.category, json::quoted(span.name), span.start,
                     span.end, span.thread, span.bytes, span.arguments.empty() ? "[]" : span.arguments,
                     json::list(span.stack.size(), frame));
}

class Profiler final : public OperatorObserver {
 public:
  void begin_operator(std::string_view name, bool in_place, std::span<const Argument> arguments) override {
    Span* const span = add("operator", fmt::format("{}{}", name, in_place ? "_" : ""));
    if (span && options_.records_arguments)
      span->arguments =
          json::list(arguments.size(), [&](size_t index) { return argument_json(arguments[index]); });
    open(span);
  }

  void begin_node(const GradNode& node) override { open(add("backward", node.name())); }

  void end_operator() noexcept override {
    if (Span* const span = innermost()) {
      span->end = clock_now();
      if (options_.records_memory) span->bytes += bytes_in_use();
    }
    open_spans.pop_back();
  }

  /// A hook may have stopped the profiler that opened a span.
  Span* innermost() const {
    return !open_spans.empty() && open_spans.back().session == session_ ? open_spans.back().span : nullptr;
  }

  Span* add(const char* category, std::string name, int64_t start = 0, int64_t end = 0) {
    if (spans_.size() == kMostSpans) {
      ++dropped_;
      return nullptr;
    }
    return &spans_.emplace_back(Span{category, std::move(name), start, end, thread_id()});
  }

  void start(const ProfileOptions& options) {
    options_ = options;
    operator_observer = this;
  }

  std::string stop() {
    operator_observer = nullptr;
    ++session_;
    std::deque<Span> spans = std::exchange(spans_, {});
    std::erase_if(spans, [](const Span& span) { return span.end == 0; });
    return fmt::format(R"({{"dropped":{},"spans":{}}})", std::exchange(dropped_, 0),
                       json::list(spans.size(), [&](size_t index) { return span_json(spans[index]); }));
  }

 private:
  /// Asked once a session, since a forked child has another.
  int64_t thread_id() const {
    thread_local std::pair<int64_t, int64_t> known(-1, 0);
    if (known.first != session_) known = {session_, gettid()};
    return known.second;
  }

  void open(Span* span) {
    open_spans.push_back({session_, span});
    if (!span) return;
    if (options_.records_stack) span->stack = source_lines->stack();
    if (options_.records_memory) span->bytes = -bytes_in_use();
    span->start = clock_now();
  }

  ProfileOptions options_;
  int64_t session_ = 0, dropped_ = 0;
  std::deque<Span> spans_;
};

Profiler& profiler = *new Profiler;  // Never destroyed: tensors may outlive statics.

}  // namespace

bool is_profiling() { return operator_observer != nullptr; }

void start_profiling(const ProfileOptions& options) {
  if (is_profiling()) fail("profile: another profiler is running; stop it first");
  profiler.start(options);
  update_launch_observer();
}

std::string stop_profiling() {
  std::string spans = profiler.stop();
  update_launch_observer();
  return spans;
}

void profile_compile(int64_t nanoseconds) {
  if (!is_profiling()) return;
  const int64_t now = clock_now();
  profiler.add("compile", "compile", now - nanoseconds, now);
}

void profile_launch(const Plan& plan, size_t index, int64_t start, int64_t compiling, int64_t end) {
  std::string title = launch_title(plan, index);
  if (const Span* caller = profiler.innermost(); caller && title == "kernel") title += ": " + caller->name;
  if (compiling > 0) profiler.add("compile", "compile", start, start + compiling);
  profiler.add("launch", std::move(title), start + compiling, end);
}

void profile_call(std::string_view function, int64_t start) {
  profiler.add("compiled", std::string(function), start, clock_now());
}

}  // namespace rushlight
