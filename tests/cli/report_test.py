"""`report` on the CPU. The stand-in for Vulkan's loader has the tests with a GPU."""

import json
import os
import resource
import signal
import subprocess

from harness import PROGRAM, ProgramTest, deltafin

QUICK = ("report", "--quick", "--device", "cpu")


class ReportTest(ProgramTest):
    def test_it_has_every_part_and_leaves_nothing(self):
        env = {"HOME": str(self.folder), "XDG_CACHE_HOME": ""}
        done = deltafin(*QUICK, "--json", env=env)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])
        report = json.loads(done.stdout)
        self.assertEqual(f"deltafin {report['version']}\n", self.output("--version"))
        self.assertEqual(
            report["machine"]["ram_bytes"], os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        )
        parts = {part["part"]: part["result"] for part in report["parts"]}
        self.assertEqual(list(parts), ["self_test", "kernels", "rig", "reads", "run"])
        self.assertTrue(report["ok"] and parts["self_test"]["same_bits"])
        self.assertEqual(len(set(parts["run"]["logit_checksums"])), 16)
        self.assertRegex(done.stderr.decode(), "Synthetic weights.*NARROW")

    def test_a_gpu_that_is_not_there_fails_and_the_cpu_goes_on(self):
        done = deltafin("report", "--quick", "--device", "cuda:99")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(
            done.stdout.decode(),
            r"(?s)== Self-test of cuda:99\nFAILED.*tok/s.*FAILED: Self-test of cuda:99\. ",
        )

    def test_a_failed_write_is_reported_without_names(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        env = {**os.environ, "USER": "large", "HOME": "/"}
        command = [PROGRAM, *QUICK, "--drive", self.folder]
        done = subprocess.run(
            command, env=env, preexec_fn=limit_files, capture_output=True, text=True, check=False
        )
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, r"cannot write <drive>/deltafin-\S+ File too <user>\n")

    def test_refusals(self):
        self.assert_fails(1, "not a folder", *QUICK, "--drive", self.folder / "no")
        self.assert_fails(2, "--time-limit", *QUICK, "--time-limit", 0)
        self.assert_fails(2, "only for the processes", "--measuring-child=0", "report")
