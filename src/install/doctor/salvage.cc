#include "install/salvage.h"

#include "base/fail.h"

namespace deltafin {
namespace {

template <typename FromStore, typename FromSource>
auto TryBoth(const FromStore& from_store, const FromSource& from_source) {
  try {
    return from_store();
  } catch (const Error& store_error) {
    try {
      return from_source();
    } catch (const Error& source_error) {
      Fail(store_error.kind(), "{}\nThe source cannot stand in, because {}", store_error.what(),
           source_error.what());
    }
  }
}

}  // namespace

void RequireSalvageable(const Store& store, const Group& group, const Item& item, Source& source) {
  if (!item.is_present()) return;
  TryBoth([&] { store.RequireWithinReach(group, item); }, [&] { source.Require(item); });
}

Bytes SalvagePayload(const Store& store, const Group& group, const Item& item, Source& source) {
  return TryBoth([&] { return store.ReadPayload(group, item); },
                 [&] { return source.Repack(item); });
}

}  // namespace deltafin
