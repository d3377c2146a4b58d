#pragma once

#include <string>

namespace headrace::bench {

/// A shared library, which stays loaded until the process ends.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);

  /// Null if the library has no such name.
  void* find(const char* name) const;
  void* require(const char* name) const;

 private:
  void* handle_;
};

/// A member named after a C function, which points to it in a SharedLibrary. The symbol is whatever the function's
/// header turns the name into, such as cuMemAlloc_v2.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define HEADRACE_BENCH_IMPORT(library, function) \
  decltype(&::function) function =               \
      reinterpret_cast<decltype(&::function)>((library).require(HEADRACE_BENCH_TEXT(function)))
// NOLINTEND(bugprone-macro-parentheses)
#define HEADRACE_BENCH_TEXT(name) #name

}  // namespace headrace::bench
