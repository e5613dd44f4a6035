"""What a script does with a time between CUDA events."""

import pytest

from torchrepro.source.time_uses import uses_of_times

READING = "ms = start.elapsed_time(end)\n"
BENCHMARK = "def bench(f):\n    return f(), start.elapsed_time(end)\n"


def uses(text, line=1, **others):
    sources = {"x.py": text, **{f"{name}.py": each for name, each in others.items()}}
    return uses_of_times({name: each.encode() for name, each in sources.items()}, [("x.py", line)])


@pytest.mark.parametrize(
    "rest",
    [
        "assert ms < 5",
        "slow = ms / 10 > 5\nif slow: raise RuntimeError('slow')",
        "times.append(ms)\nassert max(times) < 5",
        "table['a'] = ms\nfor name, t in table.items():\n    self.assertLess(t, 5)",
        "self.total += ms\nwhile meter.total < 5: step()",
        "def check(limit): assert limit < 5\ncheck(ms)",
        "if ms > 5: failed = True\nsys.exit(failed)",
        "out = fast() if ms < 5 else slow()",
        "labtools.fact('time', round(ms))",
        "print('FACT', json.dumps({'time': ms}))",
        "late = [name for name in names if ms > 5]\nassert not late",
        "ms < 5 or complain()",
        "times = {'a': ms}\nself.assertEqual(min(times, key=times.get), 'a')",
        "for _ in range(int(50 / ms)): step()",
    ],
)
def test_a_time_that_decides_what_runs_or_passes(rest):
    assert any(each.words is None for each in uses(READING + rest))


@pytest.mark.parametrize(
    "rest",
    [
        "print(f'{ms:.2f} ms')\nassert torch.allclose(a, b)",
        "times.append(ms)\nif len(times) > 3: step()",
        "if ms is not None: step()",
        "if step > 3: times.append(ms)",
    ],
)
def test_a_time_that_is_only_kept_or_printed(rest):
    assert {word for each in uses(READING + rest) for word in each.words} <= {" ms", ".2f"}


@pytest.mark.parametrize(
    "rest",
    [
        "if ms > 5: print('slow')",
        "print('slow' if ms > 5 else '')",
        "print('slow', ms > 5)",
        "print('slow', ms)",
        "WORD = 'slow'\nif ms > 5: print(WORD)",
        "times = {'slow': ms}\nprint(max(times, key=times.get))",
        "times = {'slow': ms}\nbest = min(times, key=times.get)\nmodel.to(best)",
    ],
)
def test_a_time_that_only_bears_on_words(rest):
    found = uses(f"{READING}{rest}\nprint('sum', total)\nassert total, 'no sum'")
    assert [each.words for each in found] == [("slow",)]


@pytest.mark.parametrize(("checked", "count"), [("out", 0), ("ms", 1)])
def test_a_result_is_kept_apart_from_the_time_beside_it(checked, count):
    assert len(uses(BENCHMARK, 2, main=f"out, ms = bench(f)\nassert {checked} < 5")) == count


def test_a_script_that_cannot_be_parsed_may_do_anything():
    assert [each.words for each in uses(READING + "type X = int[")] == [None]
