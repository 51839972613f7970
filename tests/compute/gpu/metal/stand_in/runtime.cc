#include "compute/gpu/metal/stand_in/runtime.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "compute/gpu/metal/stand_in/stand_in.h"

namespace deltafin::metal::stand_in {
namespace {

struct Header {
  std::type_index type;
  std::unique_ptr<State> state;
  bool is_counted = true;
  std::atomic<int> references = 1;
};

struct ClassState final : State {
  explicit ClassState(void* (*function)()) : allocate(function) {}
  void* (*allocate)();
};

struct Tables {
  std::set<std::string, std::less<>> selectors;
  std::map<std::pair<std::type_index, const void*>, void (*)()> methods;
  std::map<std::string, void*, std::less<>> classes;
};

Tables& TheTables() {
  static auto& tables = *new Tables;
  return tables;
}

// The kernel's flag PF_FORKNOEXEC, in the ninth field.
bool IsForkedWithoutExec() {
  std::ifstream status("/proc/self/stat");
  std::string field;
  std::getline(status, field, ')');
  for (int number = 3; number <= 9; ++number) status >> field;
  return (std::stoul(field) & 0x40) != 0;
}

std::atomic<bool> is_forked = false;

// The tables never change after this.
const Tables& Started() {
  static const bool is_started = [] {
    is_forked = IsForkedWithoutExec();
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    Implement(mtl::kAlloc, [](mtl::Class<mtl::Object>* self) {
      const auto& state = static_cast<ClassState&>(*reinterpret_cast<Header*>(self)->state);
      return static_cast<mtl::Object*>(state.allocate());
    });
    Implement(mtl::kInit, [](mtl::Object* self) { return self; });
    DefineFoundation();
    DefineDevice();
    DefineMemory();
    DefineCommands();
    return true;
  }();
  Require(is_started && !is_forked, "a forked process must exec before it uses a framework");
  return TheTables();
}

std::atomic<size_t> live_objects = 0;
thread_local std::vector<std::vector<void*>> pools;

Header& Living(const void* object) {
  auto& header = *static_cast<Header*>(const_cast<void*>(object));
  Require(header.references > 0, "an object was used after its last release");
  return header;
}

struct Pose {
  std::mutex mutex;
  std::string words = getenv("DELTAFIN_STAND_IN") != nullptr ? getenv("DELTAFIN_STAND_IN") : "";
  size_t count = 0;
};

Pose& ThePose() {
  static auto& pose = *new Pose;
  return pose;
}

std::string PosedWords() {
  const std::scoped_lock lock(ThePose().mutex);
  return " " + ThePose().words + " ";
}

// A message to null does nothing, and gives zero.
uint64_t IgnoreMessage() { return 0; }

}  // namespace

void ReportBreach(const std::string& rule) {
  fmt::print(stderr, "Metal's rules: {}\n", rule);
  std::abort();
}

void PoseAs(const std::string& words) {
  const std::scoped_lock lock(ThePose().mutex);
  ThePose().words = words;
  ++ThePose().count;
}

size_t CountPoses() {
  const std::scoped_lock lock(ThePose().mutex);
  return ThePose().count;
}

bool Poses(std::string_view word) {
  return PosedWords().find(fmt::format(" {} ", word)) != std::string::npos;
}

std::optional<size_t> PosedNumber(std::string_view name) {
  const std::string words = PosedWords();
  const size_t at = words.find(fmt::format(" {}=", name));
  if (at == std::string::npos) return std::nullopt;
  return std::stoul(words.substr(at + name.size() + 2));
}

size_t CountLiveObjects() { return live_objects; }

void* MakeObject(std::type_index type, std::unique_ptr<State> state, bool is_counted) {
  live_objects += is_counted ? 1 : 0;
  return new Header{type, std::move(state), is_counted};
}

State& FindState(const void* object, std::type_index type) {
  Require(object != nullptr, "an argument is null");
  Require(Living(object).type == type, "an argument is of the wrong class");
  return *Living(object).state;
}

void AutoreleaseObject(void* object) { pools.back().push_back(object); }

void AddMethod(std::type_index receiver, const char* selector, void (*method)()) {
  TheTables().methods[{receiver, TheTables().selectors.emplace(selector).first->c_str()}] = method;
}

void AddClass(const char* name, std::type_index type, void* (*allocate)()) {
  TheTables().classes[name] = MakeObject(type, std::make_unique<ClassState>(allocate), false);
}

// NOLINTBEGIN(readability-identifier-naming): the runtime's own names.
extern "C" {

[[gnu::used]] void (*deltafin_find_method(void* receiver, const char* selector))() {
  if (receiver == nullptr) return reinterpret_cast<void (*)()>(IgnoreMessage);
  Require(!pools.empty(), "a thread sent a message without an autorelease pool, and would leak");
  const auto& methods = Started().methods;
  for (const std::type_index type : {Living(receiver).type, std::type_index(typeid(mtl::Object*)),
                                     std::type_index(typeid(mtl::Class<mtl::Object>*))}) {
    if (const auto found = methods.find({type, selector}); found != methods.end())
      return found->second;
  }
  ReportBreach(fmt::format("the receiver does not know the selector {}", selector));
}

void* objc_getClass(const char* name) {
  if (Poses("macos-14") && std::string_view(name).starts_with("MTLResidency")) return nullptr;
  const auto found = Started().classes.find(name);
  return found != Started().classes.end() ? found->second : nullptr;
}

void* sel_registerName(const char* name) {
  const auto found = Started().selectors.find(name);
  return const_cast<char*>(found != Started().selectors.end() ? found->c_str() : name);
}

void* objc_retain(void* object) {
  if (object != nullptr) ++Living(object).references;
  return object;
}

void objc_release(void* object) {
  if (object == nullptr || --Living(object).references > 0) return;
  auto& header = *static_cast<Header*>(object);
  Require(header.is_counted, "a shared object was released more often than it was retained");
  header.state.reset();
  --live_objects;
}

void* objc_autoreleasePoolPush() {
  Started();
  pools.emplace_back();
  return std::bit_cast<void*>(pools.size());
}

void objc_autoreleasePoolPop(void* pool) {
  Require(std::bit_cast<size_t>(pool) == pools.size(), "autorelease pools ended out of order");
  const std::vector<void*> objects = std::move(pools.back());
  std::ranges::for_each(objects, objc_release);
  pools.pop_back();
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace deltafin::metal::stand_in

// objc_msgSend finds the method and jumps to it, with the arguments as they were. No message of the
// host has floating-point arguments.
#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl objc_msgSend
  .type objc_msgSend, @function
objc_msgSend:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call deltafin_find_method@PLT
  pop %r9; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%rax
  .popsection
)");
#else
asm(R"(
  .pushsection .text
  .globl objc_msgSend
  .type objc_msgSend, %function
  .balign 4
objc_msgSend:
  stp x0, x1, [sp, -64]!; stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x29, x30, [sp, 48]
  bl deltafin_find_method
  mov x16, x0
  ldp x29, x30, [sp, 48]; ldp x4, x5, [sp, 32]; ldp x2, x3, [sp, 16]; ldp x0, x1, [sp], 64
  br x16
  .popsection
)");
#endif
