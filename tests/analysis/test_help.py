def test_no_summary_is_cut_in_80_columns(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in project.run("--help").stdout.partition("Commands:")[2]
