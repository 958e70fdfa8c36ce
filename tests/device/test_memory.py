import platform
import subprocess
import sys

import pytest

WORKER = """
from concurrent.futures import ThreadPoolExecutor
import psutil
from device import memory

def work():
    for _ in range(3):  # glibc maps the first by itself, and then learns to keep such blocks
        b"x" * 25_000_000

memory.share_one_heap()
with ThreadPoolExecutor(1) as pool:
    before = psutil.Process().memory_info().rss
    pool.submit(work).result()
    memory.release()
    print(psutil.Process().memory_info().rss - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other C libraries keep no such heaps")
def test_what_another_thread_has_freed_is_given_back():
    assert int(subprocess.check_output([sys.executable, "-c", WORKER])) < 5e6
