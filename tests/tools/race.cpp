// A data race, which ThreadSanitizer must report with whichever runtime the build links.

#include <atomic>
#include <thread>

int main() {
  int contested = 0;
  std::atomic<bool> written = false;
  std::thread writer([&] {
    contested = 1;
    written.store(true, std::memory_order_relaxed);
  });
  while (!written.load(std::memory_order_relaxed)) std::this_thread::yield();
  const int seen = contested;
  writer.join();
  return seen;
}
