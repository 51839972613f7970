#pragma once

// What the stand-in's classes are made of.

#include <fmt/format.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>

#include "compute/gpu/metal/objc.h"

namespace deltafin::metal::stand_in {

[[noreturn]] void ReportBreach(const std::string& rule);

inline void Require(bool is_kept, const char* rule) {
  if (!is_kept) ReportBreach(rule);
}

bool Poses(std::string_view word);
// The N of "name=N".
std::optional<size_t> PosedNumber(std::string_view name);
// Rises with each PoseAs.
size_t CountPoses();

// The state of an object. Its destructor runs at the last release.
struct State {
  virtual ~State() = default;
};

// Each part of the stand-in specialises this for the classes that it implements.
template <typename Instance>
struct StateOf;

// Returns an object with one reference. Its address is never used again, so that a late message is
// caught.
void* MakeObject(std::type_index type, std::unique_ptr<State> state, bool is_counted = true);
State& FindState(const void* object, std::type_index type);
void AutoreleaseObject(void* object);
void AddMethod(std::type_index receiver, const char* selector, void (*method)());
void AddClass(const char* name, std::type_index type, void* (*allocate)());

template <typename Instance, typename... Arguments>
Instance* Make(Arguments&&... arguments) {
  return static_cast<Instance*>(
      MakeObject(typeid(Instance*),
                 std::make_unique<StateOf<Instance>>(std::forward<Arguments>(arguments)...)));
}

template <typename Instance>
StateOf<Instance>& Get(Instance* object) {
  return static_cast<StateOf<Instance>&>(FindState(object, typeid(Instance*)));
}

template <typename Instance>
StateOf<Instance>& Get(const mtl::Owned<Instance>& object) {
  return Get(static_cast<Instance*>(object));
}

template <typename Instance>
Instance* Autorelease(Instance* object) {
  AutoreleaseObject(object);
  return object;
}

// `Body` is a lambda that takes the receiver and the message's arguments.
template <typename Body, typename Result, typename Receiver, typename... Parameters>
void Implement(mtl::Message<Result(Receiver*, Parameters...)> message, Body /*body*/) {
  Result (*method)(Receiver*, void*, Parameters...) = [](Receiver* self, void* /*selector*/,
                                                         Parameters... arguments) -> Result {
    return Body()(self, arguments...);
  };
  AddMethod(typeid(Receiver*), message.selector, reinterpret_cast<void (*)()>(method));
}

// Lets the host find the class by its name, and make instances if `allocate` is given.
template <typename Instance>
void Publish(void* (*allocate)() = nullptr) {
  AddClass(mtl::kClassName<Instance>, typeid(mtl::Class<Instance>*), allocate);
}

// Each adds its classes' methods. The runtime calls them before the first message.
void DefineFoundation();
void DefineDevice();
void DefineMemory();
void DefineCommands();

}  // namespace deltafin::metal::stand_in
