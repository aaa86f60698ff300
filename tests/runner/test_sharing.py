def test_two_runs_share_one_new_cache_and_one_results_folder(night):
    night.env["OOMBENCH_CACHE"] = str(night.folder / "cache")
    # Neither cell can end before the other has started.
    code = """
    import os, pathlib, sys, time

    os.chdir(sys.argv[1])
    pathlib.Path(f"started-{os.getpid()}").touch()
    while len(list(pathlib.Path().glob("started-*"))) < 2:
        time.sleep(0.02)
    """
    case = night.script("meets", code, timeout=120, args=[str(night.shared)])

    statuses, _, said = zip(*map(night.finish, [night.start(case), night.start(case)]), strict=True)

    assert statuses == (0, 0), said
    assert [record.outcome for record in night.records().values()] == ["fits", "fits"]
    assert "".join(said).count("Installing") == 1
