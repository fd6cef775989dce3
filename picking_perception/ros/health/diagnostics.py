"""Saying how the node fares, on /diagnostics and in the log."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from rclpy.node import Node

_LOG_PERIOD = 30.0
"""Seconds before the same cause is logged again."""
_GRACE = 2.0
"""Seconds after activation in which nothing is logged, since discovery takes a moment."""


@dataclass(frozen=True)
class Health:
    summary: str
    """What the node is doing."""
    fault: str | None = None
    """Why there are no targets, with the cure."""
    warnings: Sequence[str] = ()
    facts: Mapping[str, str] = field(default_factory=dict)


class Diagnostics:
    def __init__(self, node: Node) -> None:
        self._name = f"{node.get_namespace().rstrip('/')}/{node.get_name()}".lstrip("/")
        self._logger = node.get_logger()
        self._quiet_until = 0.0
        self._logged_at: dict[str, float] = {}
        self._fault_was_logged = False

    def status(self, health: Health) -> DiagnosticStatus:
        level = DiagnosticStatus.WARN if health.warnings else DiagnosticStatus.OK
        causes = [health.fault, *health.warnings] if health.fault else health.warnings
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if health.fault else level,
            name=self._name,
            hardware_id=self._name,
            message=" | ".join(causes) or health.summary,
            values=[KeyValue(key=key, value=value) for key, value in health.facts.items()],
        )

    def log(self, health: Health, *, is_active: bool) -> None:
        if not is_active:
            self._quiet_until = time.monotonic() + _GRACE
        if time.monotonic() < self._quiet_until:
            return
        if health.fault:
            if self._is_news(health.fault):
                self._logger.error(f"No targets: {health.fault}")
                self._fault_was_logged = True
        elif self._fault_was_logged:
            self._fault_was_logged = False
            self._logger.info(f"Now {health.summary}")
        for warning in health.warnings:
            if self._is_news(warning):
                self._logger.warning(warning)

    def _is_news(self, text: str) -> bool:
        now, cause = time.monotonic(), re.sub(r"[-\d.]+", "", text)
        self._logged_at = {c: at for c, at in self._logged_at.items() if now - at < _LOG_PERIOD}
        return self._logged_at.setdefault(cause, now) == now
