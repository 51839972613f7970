#include "compute/gpu/metal/stand_in/classes.h"

namespace deltafin::metal::stand_in {

void DefineFoundation() {
  Publish<mtl::String>();
  Implement(mtl::kStringWithCString, [](auto* /*self*/, const char* text, auto /*encoding*/) {
    return Autorelease(Make<mtl::String>(text));
  });
  Implement(mtl::kUtf8String, [](auto* self) { return Get(self).text.c_str(); });
  Implement(mtl::kLocalizedDescription,
            [](auto* self) { return Autorelease(Make<mtl::String>(Get(self).text)); });

  Implement(mtl::kCount, [](auto* self) { return Get(self).objects.size(); });
  Implement(mtl::kObjectAtIndex, [](auto* self, uint64_t index) {
    Require(index < Get(self).objects.size(), "an index is beyond the array");
    return Get(self).objects[index];
  });

  Publish<mtl::ProcessInfo>();
  Implement(mtl::kProcessInfo, [](auto* /*self*/) {
    static void* process = MakeObject(typeid(mtl::ProcessInfo*), std::make_unique<State>(), false);
    return static_cast<mtl::ProcessInfo*>(process);
  });
  Implement(mtl::kSystemVersion, [](auto* /*self*/) {
    return Autorelease(Make<mtl::String>(Poses("macos-14") ? "Version 14.0" : "Version 15.0"));
  });
}

}  // namespace deltafin::metal::stand_in
