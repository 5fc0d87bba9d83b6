import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read, read_damaged, size_of
from wire_formats import EPOCH_NS, random_events, rows

from radflow_ros.errors import RadflowError

SIZE = (240, 180)
ROWS = rows(random_events(400, SIZE, first_ns=3_811_000, step_us=8))


def table(pattern, events=ROWS):
    lines = []
    for t, x, y, p in events:
        s = f"{t // 10**9}.{t % 10**9:09}"
        times = {"s": s, "comma_s": s.replace(".", ","), "ms": t / 1e6, "us": t // 1000, "ns": t, "float_s": t / 1e9}
        lines.append(pattern.format(x=x, y=y, p=p, sign=2 * p - 1, word=bool(p), index=len(lines), **times) + "\n")
    return "".join(lines)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="events.txt"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


PLAIN = table("{s} {x} {y} {p}")
CSV = table("{s},{x},{y},{p}")
FORMS = {
    "plain": PLAIN,
    "no final newline": PLAIN.strip(),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(" ", "\t"),
    "aligned": table("  {s} {x:5}\t{y:5} {sign:+3} "),
    "commas": CSV,
    "commas and spaces": CSV.replace(",", ", "),
    "trailing delimiters": table("{s};{x};{y};{p};;"),
    "decimal commas": table("{comma_s};{x};{y};{p}"),
    "decimal commas between spaces": table("{comma_s} {x} {y} {p}"),
    "quoted decimal commas": '"t","x","y","p"\n' + table('"{comma_s}","{x}","{y}","{p}"'),
    "empty rows": "\n,,,\n" + CSV.replace("\n", "\n\n,,,\n"),
    "comments": "# 1 2 3 4\n" + PLAIN.replace("\n", " # one\n# two\n// three\n", 3),
    "title": "Events of run 3, indoors\n\nt,x,y,p\n" + CSV,
    "excel's separator line": "sep=;\nTime (s);X;Y;Polarity\n" + table("{comma_s};{x};{y};{sign}"),
    "savetxt": "# t x y p\n" + table("{float_s:.18e} {x:.18e} {y:.18e} {p:.18e}"),
    "pandas": ",x,y,timestamp,polarity\n" + table("{index},{x},{y},{float_s},{word}"),
    "any order": "p,y,t,x\n" + table("{p},{y},{s},{x}"),
    "MVSEC's order": table("{x} {y} {s} {sign}"),
    "Metavision's order": table("{x},{y},{p},{s}"),
    "further columns": "t,x,y,label,p\n" + table("{s},{x},{y},a car,{p}"),
    "microseconds": "t_us,x,y,p\n" + table("{us},{x},{y},{p}"),
    "micro sign": "time [µs] x [px] y [px] polarity\n" + table("{us} {x} {y} {p}"),
    "milliseconds": "timeMs,x,y,pol\n" + table("{ms},{x},{y},{p}"),
    "nanoseconds": "#timestamp [ns],x,y,p\n" + table("{ns},{x},{y},{p}"),
    "unit in a remark": "# timestamps in microseconds\n# columns: x y p t\n" + table("{x} {y} {p} {us}"),
    "joined files": "".join("t,x,y,p\n" + table("{s},{x},{y},{p}", part) for part in (ROWS[:9], ROWS[9:])),
    "jAER in seconds": "# dvs-events: One event per line:  timestamp(float s) x y polarity(off/on=0/1)\n" + PLAIN,
    "jAER in microseconds": "# dvs-events: One event per line:  timestamp(int32 us) x y polarity(off/on=-1/+1)\n"
    + table("{us} {x} {y} {sign}"),
    "a remark that only mentions the columns": "# the polarity at x y and time\n" + PLAIN,
    "full-width digits": CSV.translate({code: code + 0xFEE0 for code in b"0123456789.,"}),
    "typographic minus": table("{s} {x} {y} {sign}").replace("-", "\u2212"),
}


@pytest.mark.parametrize("first_ns", [10**9, 2**49 - 10**6, 2**50, 2**53])
def test_times_are_exact_to_the_nanosecond_however_large(saved, first_ns):
    events = [(first_ns + 7001 * i, *row[1:]) for i, row in enumerate(ROWS)]
    assert read(saved(table("{s} {x} {y} {p}", events)), size=SIZE) == events


@pytest.mark.parametrize("form", FORMS)
def test_text_as_people_save_it(saved, form, caplog):
    assert read(saved(FORMS[form]), size=SIZE) == ROWS
    assert not caplog.messages


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_upper_case_suffixes(saved, encoding):
    assert read(saved("Caméra\r\nt,x,y,p\r\n" + CSV, encoding, "EVENTS.CSV"), size=SIZE) == ROWS


@pytest.mark.parametrize("line", ["240 180", "# 240x180", "% geometry:240,180", "# height: 180\n# width: 240"])
def test_a_size_line(saved, line):
    assert size_of(saved(f"{line}\n{PLAIN}")) == SIZE
    assert read(saved(f"{line}\n{PLAIN}")) == ROWS


@pytest.mark.parametrize(("unit", "extra_ns"), [("s", 123), ("us", 0), ("ns", 123)])
def test_unix_time_shows_its_unit_and_keeps_every_digit(saved, unit, extra_ns):
    events = [(t + EPOCH_NS + extra_ns, x, y, p) for t, x, y, p in ROWS]
    assert read(saved(table(f"{{{unit}}} {{x}} {{y}} {{p}}", events)), size=SIZE) == events


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_few_events(saved, count):
    assert read(saved(table("{s} {x} {y} {p}", ROWS[:count])), size=SIZE) == ROWS[:count]


def test_strays_and_gaps_do_not_hide_the_layout(saved):
    events = [(t + 86_400 * 10**9 * (index in (0, 50) or index > 200), *rest) for index, (t, *rest) in enumerate(ROWS)]
    assert read(saved(table("{s} {x} {y} {p}", events)), size=SIZE) == events


@pytest.mark.parametrize(
    ("pattern", "option", "answer"),
    [
        ("{us} {x} {y} {p}", "--time-unit", {"time_unit": "µs"}),
        ("{us}.0 {x} {y} {p}", "--time-unit", {"time_unit": "us"}),
        ("{ns} {x} {y} {p}", "--time-unit", {"time_unit": "ns"}),
        ("{ms} {x} {y} {p}", "--time-unit", {"time_unit": "ms"}),
        ("{s} {x} {y} 2.5 {p}", "--columns", {"columns": "t,x,y,_,p"}),
        ("{p} {y} {x} {s}", "--columns", {"columns": "pyxt"}),
        ("{s} {y} {x} {p}", "--columns", {"columns": ["t", "y", "x", "p"]}),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(saved, pattern, option, answer):
    path = saved(table(pattern))
    with pytest.raises(RadflowError, match=option):
        read(path, size=SIZE)
    assert read(path, size=SIZE, **answer) == ROWS


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (PLAIN, {"size": None}, "--size"),
        (PLAIN, {"size": (180, 240)}, "--size"),
        (PLAIN, {"size": (64, 48)}, "--size"),
        (PLAIN, {"time_unit": "ns"}, "absurd"),
        (PLAIN, {"time_unit": "days"}, "no unit"),
        (PLAIN, {"columns": "t,x,y"}, "all 4 columns"),
        (PLAIN, {"topic": "/events"}, "no topics"),
        (table("{us} {x} {y} {p}"), {"time_unit": "s"}, "absurd"),
        ("t_us;x;y;p\n" + table("{us:,};{x};{y};{p}"), {}, "thousands"),
        ("t,x,y,p\n" + table("{comma_s},{x},{y},{p}"), {}, "semicolons"),
        ("t,x,y,p\nNaN,1,2,1\n" + CSV, {}, "line 2: 'NaN' is not a time"),
        ("t,x,y,p\n#DIV/0!,1,2,1\n" + CSV, {}, "line 2: '#DIV/0!' is not a time"),
        (CSV + "#N/A,1,2,1\n" + CSV, {}, "line 401: '#N/A' is not a time"),
        (CSV + "1.0,,2,1\n" + CSV, {}, "line 401: '' is not a coordinate"),
        (CSV + "1.0,1,2,2\n" + CSV, {}, "line 401: '2' is not a polarity"),
        (CSV + "1.0,1,2\n" + CSV, {}, "line 401: expected 4 values"),
        (CSV + "1.0,1,2,1,1\n" + CSV, {}, "line 401: expected 4 values"),
        (CSV + "1e30,1,2,1\n" + CSV, {}, "line 401: '1e30' is not a time"),
        ("t,x,y,p\n", {}, "no events"),
        ("1" * 3_000_000, {}, "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 and "\n" not in value else "",
)
def test_a_refusal_names_its_cause(saved, text, options, cause):
    with pytest.raises(RadflowError, match=cause):
        read(saved(text), **{"size": SIZE, **options})


def test_a_truncated_last_line_is_left_out_and_reported(saved, caplog):
    assert read(saved(PLAIN[:-6]), size=SIZE) == ROWS[:-1]
    assert "truncated" in caplog.text


def test_coordinates_outside_are_dropped_and_never_wrap(saved, caplog):
    outside = "1.0 240 0 1\n1.0 -1 0 1\n1.0 65541 5 1\n"
    assert read(saved(PLAIN + outside), size=SIZE) == ROWS
    assert "outside 240x180" in caplog.text


def test_lines_are_numbered_across_blocks(saved):
    with pytest.raises(RadflowError, match="line 80002:"):
        read(saved("t x y p\r\n" + PLAIN.replace("\n", "\r\n") * 200 + "oops\r\n"), size=SIZE)


def test_any_times_round_trip(saved):
    @given(st.lists(st.integers(0, 2**62 - 1), min_size=1, max_size=20), st.sampled_from(["s", "ns"]))
    def check(times, unit):
        events = [(t, 1, 2, 1) for t in times]
        assert read(saved(f"t_{unit} x y p\n" + table(f"{{{unit}}} {{x}} {{y}} {{p}}", events)), size=SIZE) == events

    check()


def test_arbitrary_text_gives_events_or_our_error(tmp_path):
    pieces = st.sampled_from([*"019.,;-+e \t\n\r\"'#%\0é²", "1 2 3 1\n", "t,x,y,p\n", "1e999", "9" * 30, "true"])

    @given(st.lists(pieces, min_size=1, max_size=40), st.sampled_from(["", CSV[:200], PLAIN[:200]]), st.booleans())
    def check(parts, rest, is_first):
        text = "".join(parts) + rest if is_first else rest + "".join(parts)
        read_damaged(tmp_path / "a.txt", text.encode(), [])

    check()


def test_numpy_reads_the_same(saved):
    path = saved(FORMS["savetxt"])
    assert np.array_equal(np.rint(np.loadtxt(path) * [1e9, 1, 1, 1]), read(path, size=SIZE))
