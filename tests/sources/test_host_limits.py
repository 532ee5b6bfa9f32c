from ctest_exporter.sources.host import find_limit


def test_the_tightest_limit_above_a_version_2_cgroup(tmp_path):
    for path, limit in (("pods", 900), ("pods/pod", 500), ("pods/pod/job", "max")):
        (tmp_path / path).mkdir()
        (tmp_path / path / "memory.max").write_text(f"{limit}\n")
    (tmp_path / "pods/pod/memory.stat").write_text("anon 100\nfile 350\nshmem 20\nanon_thp 7\n")

    limit = find_limit(b"0::/pods/pod/job\n", tmp_path)
    assert (limit.limit_bytes, limit.used_bytes()) == (500, 120)
    assert find_limit(b"0::/elsewhere\n", tmp_path) is None
    assert find_limit(b"0::/../pods\n", tmp_path) is None
