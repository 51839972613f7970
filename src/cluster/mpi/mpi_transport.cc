#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <spawn.h>
#include <unistd.h>

#ifdef __APPLE__
#include <libproc.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <future>
#include <string>
#include <vector>

#include "base/console.h"
#include "base/fail.h"
#include "base/system/spawn.h"
#include "cluster/transport.h"

namespace deltafin::cluster {
namespace {

// Open MPI 3 to 5 share one ABI.
#ifdef __APPLE__
constexpr const char* kLibraryName = "libmpi.40.dylib";
#else
constexpr const char* kLibraryName = "libmpi.so.40";
#endif
constexpr int kTag = 0;
// Starting includes mpirun's logging in to every host.
constexpr std::chrono::seconds kCollectiveTimeout(120);

void* LoadLibrary() {
  for (const std::string folder : {"", DELTAFIN_MPI_FOLDER "/"}) {
    // Open MPI's plug-ins need the library's symbols.
    if (void* library = dlopen((folder + kLibraryName).c_str(), RTLD_NOW | RTLD_GLOBAL))
      return library;
  }
  Fail(ErrorKind::kUnsupported, "cannot load Open MPI ({}); install it on every host", dlerror());
}

// The MPI entry points in use. The library is never unloaded.
struct Mpi {
  template <typename Pointer>
  Pointer Find(const char* name) const {
    void* const symbol = dlsym(library, name);
    if (symbol == nullptr)
      Fail(ErrorKind::kUnsupported, "{} lacks {}, so it is not Open MPI's", kLibraryName, name);
    return reinterpret_cast<Pointer>(symbol);
  }

  void* library = LoadLibrary();
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define DELTAFIN_MPI_FUNCTION(name) \
  decltype(&MPI_##name) name = Find<decltype(&MPI_##name)>("MPI_" #name)
  DELTAFIN_MPI_FUNCTION(Init_thread);
  DELTAFIN_MPI_FUNCTION(Finalize);
  DELTAFIN_MPI_FUNCTION(Comm_rank);
  DELTAFIN_MPI_FUNCTION(Comm_size);
  DELTAFIN_MPI_FUNCTION(Comm_set_errhandler);
  DELTAFIN_MPI_FUNCTION(Error_string);
  DELTAFIN_MPI_FUNCTION(Isend);
  DELTAFIN_MPI_FUNCTION(Improbe);
  DELTAFIN_MPI_FUNCTION(Imrecv);
  DELTAFIN_MPI_FUNCTION(Get_count);
  DELTAFIN_MPI_FUNCTION(Test);
#undef DELTAFIN_MPI_FUNCTION
  // NOLINTEND(bugprone-macro-parentheses)
  // mpi.h's names for these handles would need the library at link time.
  MPI_Comm world = Find<MPI_Comm>("ompi_mpi_comm_world");
  MPI_Datatype byte = Find<MPI_Datatype>("ompi_mpi_byte");
  MPI_Errhandler errors_return = Find<MPI_Errhandler>("ompi_mpi_errors_return");
};

// Runs a call that returns only when all ranks have made it, and that nothing can interrupt.
template <typename Call>
int RunCollective(std::string_view purpose, const Call& call) {
  std::promise<void> returned;
  const std::future<void> watching =
      std::async(std::launch::async, [&, over = returned.get_future()] {
        if (over.wait_for(kCollectiveTimeout) == std::future_status::ready) return;
        Notice(fmt::format("not all ranks have come to {} within {} s; check that every host is up",
                           purpose, kCollectiveTimeout.count()));
        std::_Exit(EXIT_FAILURE);
      });
  const int status = call();
  returned.set_value();
  watching.wait();
  return status;
}

std::string NameOfProcess(pid_t process) {
#ifdef __APPLE__
  std::array<char, 256> name = {};
  proc_name(process, name.data(), name.size());
  return name.data();
#else
  std::string name;
  std::ifstream(fmt::format("/proc/{}/comm", process)) >> name;
  return name;
#endif
}

// When a rank exits with an error, mpirun ends the job, but first waits for every host to answer,
// which for one that is unplugged takes until TCP gives up. So if mpirun is this process's parent,
// a shell stays behind, and ends it if it is still there some seconds later.
void LimitLaunchersWait() {
  const pid_t launcher = getppid();
  const std::string name = NameOfProcess(launcher);
  if (!name.starts_with("mpirun") && !name.starts_with("mpiexec") && name != "orterun") return;
  const std::string script = fmt::format(
      "for s in 0 1 2 3 4 5 6 7 8 9; do sleep 1; kill -0 {0} || exit; done; kill -9 {0}", launcher);
  // mpirun waits for the pipes of each rank to close, and ends each rank's process group.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int descriptor = std::min(getdtablesize(), 1 << 16); descriptor-- > 0;) {
    if (fcntl(descriptor, F_GETFD) == 0) posix_spawn_file_actions_addclose(&actions, descriptor);
  }
  SpawnInOwnGroup({"/bin/sh", "-c", script.c_str()}, &actions);
  posix_spawn_file_actions_destroy(&actions);
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    int provided = 0;
    const int status = RunCollective("the start", [&] {
      return mpi_.Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    });
    if (status != MPI_SUCCESS || provided < MPI_THREAD_SERIALIZED) {
      Fail(ErrorKind::kUnsupported, "Open MPI cannot start for a program with threads");
    }
    Check(mpi_.Comm_set_errhandler(mpi_.world, mpi_.errors_return));
    int ranks = 0;
    Check(mpi_.Comm_rank(mpi_.world, &rank_));
    Check(mpi_.Comm_size(mpi_.world, &ranks));
    receives_.resize(ranks);
  }

  ~MpiTransport() override {
    if (!is_closed_ && rank_ == 0) LimitLaunchersWait();
  }

  size_t rank() const override { return rank_; }
  size_t ranks() const override { return receives_.size(); }

  void Send(size_t to, std::shared_ptr<const Bytes> bytes) override {
    DELTAFIN_ASSERT(bytes->size() <= INT_MAX);
    PendingSend& frame = sends_.emplace_back(PendingSend{to, std::move(bytes)});
    Check(mpi_.Isend(frame.bytes->data(), static_cast<int>(frame.bytes->size()), mpi_.byte,
                     static_cast<int>(to), kTag, mpi_.world, &frame.request),
          to);
  }

  size_t Flush() override {
    size_t bytes = 0;
    for (PendingSend& frame : sends_) {
      if (HasEnded(frame.request, frame.to)) frame.bytes.reset();
      if (frame.bytes) bytes += frame.bytes->size();
    }
    std::erase_if(sends_, [](const PendingSend& frame) { return !frame.bytes; });
    return bytes;
  }

  // Receives one frame at a time from each rank, so that a stalled rank holds up no other.
  std::optional<Frame> Poll() override {
    for (size_t tried = 0; tried < ranks(); ++tried) {
      const size_t from = turn_++ % ranks();
      const bool is_peer = (from == 0) != (rank_ == 0);
      std::optional<PendingReceive>& frame = receives_[from];
      if (is_peer && !frame) frame = BeginToReceive(from);
      if (!frame || !HasEnded(frame->request, from)) continue;
      Frame whole = {from, std::move(frame->bytes)};
      frame.reset();
      return whole;
    }
    return std::nullopt;
  }

  bool is_receiving() const override {
    return std::ranges::any_of(receives_, [](const auto& frame) { return frame.has_value(); });
  }

  void Close() override {
    is_closed_ = true;
    RunCollective("the end", mpi_.Finalize);
  }

 private:
  struct PendingSend {
    size_t to = 0;
    std::shared_ptr<const Bytes> bytes;
    MPI_Request request = {};
  };
  struct PendingReceive {
    Bytes bytes;
    MPI_Request request = {};
  };

  std::optional<PendingReceive> BeginToReceive(size_t from) const {
    int has_come = 0;
    MPI_Message message = {};
    MPI_Status status = {};
    Check(mpi_.Improbe(static_cast<int>(from), kTag, mpi_.world, &has_come, &message, &status),
          from);
    if (has_come == 0) return std::nullopt;
    int size = 0;
    Check(mpi_.Get_count(&status, mpi_.byte, &size), from);
    PendingReceive frame = {Bytes(size)};
    Check(mpi_.Imrecv(frame.bytes.data(), size, mpi_.byte, &message, &frame.request), from);
    return frame;
  }

  bool HasEnded(MPI_Request& request, size_t peer) const {
    int has_ended = 0;
    Check(mpi_.Test(&request, &has_ended, MPI_STATUS_IGNORE), peer);
    return has_ended != 0;
  }

  void Check(int status, size_t peer = 0) const {
    if (status == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    mpi_.Error_string(status, text.data(), &length);
    Fail(ErrorKind::kNetwork, "the connection to rank {} failed ({})", peer, text.data());
  }

  const Mpi mpi_;
  int rank_ = 0;
  std::deque<PendingSend> sends_;
  std::vector<std::optional<PendingReceive>> receives_;  // By sender.
  size_t turn_ = 0;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<Transport> OpenMpiTransport() { return std::make_unique<MpiTransport>(); }

}  // namespace deltafin::cluster
