from flywheel.core.progress import progress


def test_a_bar_inside_another_is_plain_lines_in_a_log(capsys):
    with progress("Outer", "steps", total=2) as outer, progress("Inner", "texts", total=3) as inner:
        inner.refresh()
        outer.refresh()
    log = capsys.readouterr().err
    assert [line.split(":")[0] for line in log.splitlines()] == ["Inner", "Outer"]
    assert "\x1b" not in log
