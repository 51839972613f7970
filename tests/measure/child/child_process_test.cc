#include "measure/child/child_process.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "io/files/scratch_file.h"
#include "support/errors.h"
#include "support/files.h"

namespace deltafin::measure {
namespace {

using testing::HasSubstr;

// Starts the current test again as a child, in which this call runs `work`.
ChildOutcome InChild(ChildTask task, const std::function<void(const Parent&)>& work) {
  const std::vector<std::string> words = testing::internal::GetArgvs();
  std::vector<const char*> argv(words.size());
  std::ranges::transform(words, argv.begin(), &std::string::c_str);
  if (const auto socket = Invocation::Parse(argv.size(), argv.data()).parent_socket)
    Parent::Serve(*socket, work);
  task.captures_output = true;
  const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
  return RunChild({{"--gtest_filter=ChildProcess." + test}}, task);
}

TEST(ChildProcess, PassesLargeMessages) {
  const std::string large(1 << 20, 'x');
  const ChildOutcome outcome = InChild({large}, [](const Parent& parent) {
    parent.Finish(parent.request().get<std::string>() + "y");
  });
  EXPECT_TRUE(outcome.RequireResult() == large + "y");
}

TEST(ChildProcess, ReadsAFileThatHasNoName) {
  const TempFolder folder;
  const std::shared_ptr<io::File> file = io::CreateScratchFile(folder.path(), 0);
  file->Resize(1234);
  const ChildOutcome outcome =
      InChild({.file = file}, [](const Parent& parent) { parent.Finish(parent.file()->Size()); });
  EXPECT_EQ(outcome.RequireResult(), 1234);
}

TEST(ChildProcess, BringsBackAnError) {
  const ChildOutcome outcome = InChild(
      {}, [](const Parent&) { throw Error(ErrorKind::kOutOfMemory, "two\nlines: raise --ram"); });
  EXPECT_TRUE(FailsWith(ErrorKind::kOutOfMemory, {"two\nlines: raise --ram"},
                        [&] { outcome.RequireResult(); }));
}

TEST(ChildProcess, KeepsTheResultAndTheLastWordsOfOneThatDies) {
  const ChildOutcome outcome = InChild({}, [](const Parent& parent) {
    parent.Update(1);
    parent.Update(2);
    std::fputs(("first" + std::string(3 << 20, '.') + "last").c_str(), stderr);
    raise(SIGKILL);
  });
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"signal 9"}, [&] { outcome.RequireResult(); }));
  EXPECT_EQ(outcome.result, 2);
  EXPECT_THAT(outcome.output.substr(0, 1000), HasSubstr("first"));
  EXPECT_TRUE(outcome.output.ends_with("last"));
  EXPECT_LE(outcome.output.size(), 1 << 20);
}

TEST(ChildProcess, StopsOneThatHangs) {
  const ChildOutcome outcome = InChild({.limit_s = 0.2}, [](const Parent&) { pause(); });
  EXPECT_TRUE(FailsWith(ErrorKind::kIo, {"time limit of 0.2 s"}, [&] { outcome.RequireResult(); }));
}

}  // namespace
}  // namespace deltafin::measure
