"""Nodes that share a row, with their messages handed over in any order that DDS allows."""

import json
import math
import random
from collections import deque
from itertools import combinations, permutations

import numpy as np
import pytest

from picking_perception.core.errors import InputError
from picking_perception.picking.handover.claims import ClaimError

XS = (-0.3, -0.1, 0.0, 0.1, 0.3)


@pytest.fixture
def make_node(make_stage):
    def make(target_frame="rest", **settings):
        stage = make_stage(target_frame=target_frame, max_target_age=60.0, **settings)
        for x in XS:
            stage.fruit((x, 0, 0.7))
        stage.look(frames=3)
        stage.claims, stage.peers = stage.pipeline.claims, stage.pipeline.claims.peers
        return stage

    return make


def news(node, **options):
    return json.loads(json.dumps(node.peers.news("a node", node.now_ns, **options)))


def talk(*nodes):
    for node in nodes:
        node.peers.has_news = True
    while speakers := [node for node in nodes if node.peers.has_news]:
        message = news(speakers[0])
        for node in nodes:
            node.peers.hear(message, node.now_ns)


def claim(node, *others):
    node.pipeline.ask(node.now_ns)
    talk(node, *others)
    granted = node.claims.grant("", node.now_ns)
    talk(node, *others)
    return round(granted.target.centers[0, 0], 1)


def reasons(node):
    targets = node.look()
    return dict(zip(targets.centers[:, 0].round(1).tolist(), targets.reasons, strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_no_two_claims_ever_conflict_and_no_fruit_is_picked_twice(make_node, seed):
    rng, nodes, picked, asking = (
        random.Random(seed),
        [make_node(withdraw_time=0) for _ in range(3)],
        [],
        set(),
    )
    talk(*nodes)
    wires = {pair: deque() for pair in permutations(range(3), 2)}
    for _ in range(1500):
        own, other = rng.choice([*wires])
        node, now_ns = nodes[own], nodes[own].now_ns
        if rng.random() < 0.7:
            if wires[other, own]:
                node.peers.hear(wires[other, own].popleft(), now_ns)
        elif live := node.pipeline.live_claim(now_ns):
            if rng.random() < 0.1:
                picked.append(round(live.target.centers[0, 0], 1))
                node.pipeline.report(True, now_ns)
        elif own not in asking:
            try:
                node.pipeline.ask(now_ns)
                asking.add(own)
            except ClaimError:
                pass
        elif not node.claims.awaited(""):
            node.claims.grant("", now_ns)
            asking.remove(own)
        if node.peers.has_news:
            message = news(node)
            for hearer in {0, 1, 2} - {own}:
                wires[own, hearer].append(message)
        held = [c.target.centers[0] for n in nodes if (c := n.pipeline.live_claim(now_ns))]
        assert all(math.dist(*pair) > 0.15 for pair in combinations(held, 2))
    assert sorted(picked) == list(XS)


def test_a_peers_claim_and_outcomes_show_as_reasons_and_reach_a_restarted_node(make_node):
    first, second = make_node(retries=0, withdraw_time=0), make_node(retries=0)
    assert claim(first, second) == 0
    assert reasons(second) == {
        0: "claimed",
        -0.1: "other_arm",
        0.1: "other_arm",
        -0.3: None,
        0.3: None,
    }
    first.pipeline.report(True, first.now_ns)
    failed = claim(first, second)
    first.pipeline.report(False, first.now_ns)
    talk(first, second)
    second.peers.hear(news(first, is_last=True), second.now_ns)
    first = make_node(retries=0)
    talk(first, second)
    for node in (first, second):
        assert reasons(node) == dict.fromkeys(XS) | {0: "picked", failed: "failed"}
    second.odometry_error = np.array([0.0, 0.06, 0.0])
    second.look(frames=5)
    assert reasons(second)[0] == "picked"


def test_a_silent_peer_is_waited_for_only_so_long_but_its_claim_holds(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    with pytest.raises(ClaimError, match="not agreed"):
        second.claim()
    for _ in range(6):
        second.peers.heartbeat(second.now_ns)
    assert abs(second.claim().centers[0, 0]) > 0.25


def test_a_path_stays_booked_while_its_arm_backs_out(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    first.pipeline.report(True, first.now_ns)
    talk(first, second)
    assert [reasons(second)[x] for x in (0, 0.1)] == ["picked", "other_arm"]
    second.look(frames=20)
    assert reasons(second)[0.1] is None


def test_a_restarted_node_keeps_out_of_the_claim_that_it_left(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    second.peers.hear(news(first, is_last=True), second.now_ns)
    first = make_node()
    talk(first, second)
    assert [reasons(first)[x] for x in (0, 0.1)] == ["claimed", "other_arm"]


def test_a_path_that_closes_while_the_peers_are_asked_is_not_granted(make_node):
    first, second = make_node(approach_cone=0.0), make_node()
    first.pipeline.ask(first.now_ns)
    first.branch((0, 0, 0.6))
    first.look()
    talk(first, second)
    assert first.claims.grant("", first.now_ns) is None


def test_a_claims_room_and_outcome_move_with_a_jump_in_odometry(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    for node in (first, second):
        node.odometry_error = np.array([0.0, 0.06, 0.0])
        node.look(frames=5)
    talk(first, second)
    assert reasons(second)[0] == "claimed"
    first.pipeline.report(True, first.now_ns)
    talk(first, second)
    assert reasons(second)[0] == "picked"


def test_a_claim_holds_after_a_jump_that_its_own_node_could_not_see(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    second.odometry_error = np.array([0.0, 0.2, 0.0])
    second.look(frames=5)
    assert reasons(second)[0] == "claimed"


def test_a_path_stays_booked_through_a_jump_in_time_and_a_refused_claim(make_node):
    first, second = make_node(), make_node()
    claim(first, second)
    first.now_ns -= 3 * first.frame_ns
    first.look()
    with pytest.raises(ClaimError):
        first.pipeline.ask(first.now_ns)
    talk(first, second)
    assert reasons(second)[0] == "other_arm"


def test_a_node_in_another_world_is_ignored(make_node):
    first, second = make_node(), make_node("world")
    claim(first, second)
    assert not second.peers.live
    assert not any(reasons(second).values())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"stamp_ns": 3600 * 10**9}, "clock of a node is 3600 s"),
        ({"format": 2}, "another release"),
        ({"claims": [{}]}, "not from a picking node"),
    ],
)
def test_a_message_that_cannot_be_understood_changes_nothing(make_node, change, cause):
    first, second = make_node(), make_node()
    with pytest.raises(InputError, match=cause):
        second.peers.hear(news(first) | change, second.now_ns)
    assert not second.peers.live
