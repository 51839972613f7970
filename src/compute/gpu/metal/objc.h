#pragma once

// Objective-C's messages and reference counts, from plain C++.

#include <string>
#include <type_traits>
#include <utility>

#include "compute/gpu/metal/api.h"

// NOLINTBEGIN(readability-identifier-naming): the runtime's own names.
extern "C" {
void objc_msgSend();
void* objc_getClass(const char* name);
void* sel_registerName(const char* name);
void* objc_retain(void* object);
void objc_release(void* object);
void* objc_autoreleasePoolPush();
void objc_autoreleasePoolPop(void* pool);
}
// NOLINTEND(readability-identifier-naming)

namespace deltafin::mtl {

// Any message may leave objects to be released later, so a thread sends them only while it has one
// of these.
class AutoreleasePool {
 public:
  AutoreleasePool() = default;
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool() { objc_autoreleasePoolPop(pool_); }

 private:
  void* pool_ = objc_autoreleasePoolPush();
};

// One counted reference, or null.
template <typename Instance>
class Owned {
 public:
  Owned() = default;
  // For the result of a message whose name begins with "new", or of a function that creates or
  // copies.
  static Owned Adopt(Instance* object) { return Owned(object); }
  // For any other result.
  static Owned Retain(Instance* object) {
    return Owned(static_cast<Instance*>(objc_retain(object)));
  }

  Owned(const Owned& other) : Owned(Retain(other.object_)) {}
  Owned(Owned&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Owned& operator=(Owned other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Owned() {
    if (object_ == nullptr) return;
    const AutoreleasePool pool;
    objc_release(object_);
  }

  operator Instance*() const { return object_; }

 private:
  explicit Owned(Instance* object) : object_(object) {}

  Instance* object_ = nullptr;
};

template <typename Instance>
Owned<Instance> Adopt(Instance* object) {
  return Owned<Instance>::Adopt(object);
}

template <typename Instance>
Owned<Instance> Retain(Instance* object) {
  return Owned<Instance>::Retain(object);
}

// objc_msgSend jumps to the method, so it must be called as that method's type.
template <typename Result, typename Receiver, typename... Parameters>
Result Send(std::type_identity_t<Receiver>* receiver,
            Message<Result(Receiver*, Parameters...)> message,
            std::type_identity_t<Parameters>... arguments) {
  const auto method = reinterpret_cast<Result (*)(Receiver*, void*, Parameters...)>(objc_msgSend);
  return method(receiver, sel_registerName(message.selector), arguments...);
}

// Null if this release of the system lacks the class.
template <typename Instance>
Class<Instance>* ClassOf() {
  static_assert(kClassName<Instance> != nullptr);
  return static_cast<Class<Instance>*>(objc_getClass(kClassName<Instance>));
}

template <typename Instance>
Owned<Instance> New() {
  Object* object = Send(reinterpret_cast<Class<Object>*>(ClassOf<Instance>()), kAlloc);
  return Adopt(reinterpret_cast<Instance*>(Send(object, kInit)));
}

// The string lasts as long as the thread's latest AutoreleasePool.
inline String* StringOf(const char* text) {
  return Send(ClassOf<String>(), kStringWithCString, text, kUTF8StringEncoding);
}

inline std::string TextOf(String* string) {
  const char* text = Send(string, kUtf8String);
  return text != nullptr ? text : "";
}

inline std::string TextOf(Error* error) {
  return error != nullptr ? TextOf(Send(error, kLocalizedDescription)) : "Metal gives no reason";
}

}  // namespace deltafin::mtl
