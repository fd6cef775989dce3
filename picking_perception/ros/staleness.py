"""Why targets are too old to hand to an arm."""

TOO_SLOW = "processing is too slow; use a faster runtime or model"


def staleness(*, age: float, spent: float, limit: float, now_ns: int) -> str | None:
    """Why targets are too old, if they are. Of their `age`, the node itself `spent` a part."""
    if abs(age) <= limit:
        return None
    if now_ns == 0:
        return "use_sim_time is set, but nothing has come on /clock: play the bag with --clock"
    if age < 0 or age - spent > 10 * max(limit, 1):
        return (
            f"the images' stamps are {abs(age):.1f} s {'behind' if age > 0 else 'ahead of'} the "
            "node's clock, so the clocks differ: set use_sim_time:=true for a bag or a simulator, "
            "or synchronise the computers"
        )
    stale = f"the targets are stale, {age:.2f} s old against a max_target_age of {limit:g} s"
    if spent > age / 2:
        return f"{stale}: {TOO_SLOW}"
    return f"{stale}: the images come late; check the driver's load, and the clocks"
