#include "install/doctor/salvage.h"

#include "base/fail.h"

namespace deltafin::install {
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

void RequireSalvageable(const store::Store& store, const store::Group& group,
                        const store::Item& item, Source& source) {
  if (!item.is_present()) return;
  TryBoth([&] { store.RequireWithinReach(group, item); }, [&] { source.Require(item); });
}

Bytes SalvagePayload(const store::Store& store, const store::Group& group, const store::Item& item,
                     Source& source) {
  return TryBoth([&] { return store.ReadPayload(group, item); },
                 [&] { return source.Repack(item); });
}

}  // namespace deltafin::install
