from launcher.tracking.report import write_report
from support.browser import evaluate
from support.report_folders import write_run, write_sweep

MARKUP = "</pre><script>document.title='ran'</script><img src=x>\"&amp;{{7*7}}é"


def test_a_run_shows_its_pictures_and_keeps_text_as_text(tmp_path):
    snapshot = {
        "distribution": {"kind": "grid", "target": [[1, 0, 0]] * 2, "learned": [[0, 1, 0]] * 2},
        "rewards": [1, 2],
        "best": [{"object": MARKUP, "reward": 2}, {"object": "0101", "reward": 1}],
    }
    rows = [{"eval/l1": 1, MARKUP: 1}, {"eval/l1": 0.5, MARKUP: 2}]
    name = MARKUP + "A" * 300
    write_run(tmp_path, rows, status="failed", name=name, error=MARKUP, snapshot=snapshot)
    page = evaluate(
        write_report(tmp_path),
        """return {
          title: document.title,
          error: texts("#error"),
          best: texts("#best td.text"),
          charts: texts(".chart b"),
          pictures: all("img").map((image) => [image.naturalWidth, image.naturalHeight]),
          drawn: all("polyline").map((line) => line.getTotalLength() > 100),
          outside: all("[src], [href]").filter((each) => !each.src?.startsWith("data:")).length,
          overflows: document.documentElement.scrollWidth > innerWidth,
        };""",
    )
    assert page == {
        "title": name,
        "error": [MARKUP],
        "best": [MARKUP, "0101"],
        "charts": ["Rewards sampled", "eval/l1", MARKUP],
        "pictures": [[2, 3]] * 3,
        "drawn": [True] * 3,
        "outside": 0,
        "overflows": False,
    }


def test_a_sweep_sorts_by_value_and_keeps_text_as_text(tmp_path):
    jobs = [("1K", "b", 10.0), ("64", "b", 9.0), ("2e2", MARKUP, None), ("64", "b", 1e-5)]
    overrides = [[f"n={n}", f"name={name}", f"seed={i}"] for i, (n, name, _) in enumerate(jobs)]
    write_sweep(tmp_path, overrides)
    for number, (*_, result) in enumerate(jobs):
        ending = {} if result else {"status": "failed", "error": MARKUP}
        write_run(tmp_path / str(number), [{"eval/l1": 20}, {"eval/l1": result}], **ending)
    write_report(tmp_path / "1")
    page = evaluate(
        write_report(tmp_path),
        """const sortBy = (name) => {
          all("#jobs button").find((button) => button.textContent === name).click();
          return texts("#jobs td:first-child").join("");
        };
        return {
          names: texts("#jobs td:nth-child(4)"),
          orders: ["n", "eval/l1", "eval/l1", "Job"].map(sortBy),
          errors: texts("#failures pre"),
          bands: all("polygon").length,
          links: all("#jobs a").map((link) => link.getAttribute("href")),
        };""",
    )
    assert page == {
        "names": ["b", "b", MARKUP, "b"],
        "orders": ["1320", "3102", "0132", "0123"],
        "errors": [MARKUP],
        "bands": 1,
        "links": ["1/report.html"],
    }
