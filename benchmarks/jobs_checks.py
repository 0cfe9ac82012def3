"""Brant's test, its remedies and the whole diagnosis, beside R."""

import tracemalloc

from harness import Job, r_peer, simulated, survey

import ordreg

_ORDERED = "d$y <- ordered(d$y)"


def beside_potest(n: int, p: int, floor: float) -> Job:
    formula, data = simulated(n, p)
    m = ordreg.fit(formula, data)
    setup = f"{_ORDERED}; fit <- polr({formula}, d, Hess = TRUE)"
    # poTest's overall statistic is slightly off, so the answers compared are those by column.
    peer = r_peer(
        "car::poTest", ["MASS", "car"], data, "poTest(fit)", "m$chisq.p", setup,
        floor=floor, tolerance=1e-3,
    )  # fmt: skip
    return Job(f"brant(), {n:,} x {p}", lambda: m.brant().table["statistic"], [peer])


def brant() -> Job:
    return beside_potest(100_000, 10, floor=10)


def brant_small() -> Job:
    return beside_potest(2_000, 4, floor=4)


def beside_clm(name: str, call: str, **options: str) -> Job:
    formula, data = simulated(100_000, 10)
    peer = r_peer("ordinal::clm", ["ordinal"], data, call, "m$logLik", _ORDERED, floor=10)
    return Job(f"{name}, 100,000 x 10", lambda: ordreg.fit(formula, data, **options).llf, [peer])


def nonparallel() -> Job:
    call = "clm(y ~ x3 + x4 + x5 + x6 + x7 + x8 + x9, nominal = ~ x0 + x1 + x2, data = d)"
    return beside_clm("three non-parallel terms", call, nonparallel="x0 + x1 + x2")


def scale() -> Job:
    return beside_clm("two scale terms", "clm(y ~ ., ~ x0 + x1, data = d)", scale="x0 + x1")


def diagnose() -> Job:
    name, data = survey()
    m = ordreg.fit("warm ~ yr89 + male + white + age + ed + prst", data)
    return Job(f"diagnose(), {name}", m.diagnose, limit=0.5)


def memory() -> Job:
    fits = {n: ordreg.fit(*simulated(n, 10)) for n in (100_000, 1_000_000)}

    def peaks() -> str:
        found = []
        for n, m in fits.items():
            tracemalloc.start()
            m.brant()
            found.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at {n:,} rows")
            tracemalloc.stop()
        return "peak " + ", ".join(found)

    return Job("brant(), 1,000,000 x 10", fits[1_000_000].brant, note=peaks)


JOBS = [brant, brant_small, nonparallel, scale, diagnose, memory]
