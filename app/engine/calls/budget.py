"""Enforces a run's budget. A call reserves its worst-case cost, so parallel calls cannot exceed a limit."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from enum import Enum

from app.engine.durability.journal import Journal
from app.errors import CallFailed
from app.schemas import requests
from app.schemas.status import Usage
from app.store.journal import Charge

MAX_LLM_CALLS = 200
BUDGET_SPENT = "budget_spent"


class BudgetStage(Enum):
    """The fraction of each limit that may be spent by the end of a stage. Later stages get the rest."""

    PLAN = 0.25
    RESEARCH = 0.5
    DEBATE = 0.7
    WRITE = 0.8
    VERIFY = 1.0


# Leaves time to assemble the report after the last call.
_MAX_DEADLINE_FRACTION = 0.95


def build_budget_error(limit: str) -> CallFailed:
    return CallFailed(BUDGET_SPENT, f"The run's budget of {limit} is exhausted.")


class BudgetTracker:
    """Tracks a run's charges against its limits on tokens, cost, LLM calls, searches and time."""

    def __init__(
        self, request: requests.RunRequest, journal: Journal, charges: dict[int, Charge], price_known: bool
    ) -> None:
        limits = request.budget or requests.Budget()
        self.max_usd = limits.usd or math.inf
        self.max_tokens = limits.tokens or (math.inf if limits.usd else request.default_token_limit)
        self.max_searches = limits.searches or math.inf
        self._max_seconds = limits.seconds
        self._journal = journal
        self._charges = dict(charges)
        self._price_known = price_known
        self._open_reservations: set[int] = set()
        self._reservation_lock = asyncio.Lock()
        self._reservation_closed = asyncio.Event()

    def get_usage(self) -> Usage:
        """Return the total of the settled charges."""
        total = _sum_charges([charge for charge in self._charges.values() if charge.settled])
        return Usage(
            model_calls=total.model_calls,
            searches=total.searches,
            input_tokens=total.input_tokens,
            output_tokens=total.output_tokens,
            cost_usd=round(total.usd, 8) if self._price_known else None,
        )

    async def reserve_charge(self, max_charge: Charge, stage: BudgetStage) -> int:
        """Reserve `max_charge` and return the reservation ID, or raise `budget_spent`.

        Reservations are granted in request order, and one is rejected only when no other is open. A rejection
        therefore depends on the actual spending, not on which call finished first.
        """
        async with self._reservation_lock:
            while exceeded_limit := self._find_exceeded_limit(
                _sum_charges([*self._charges.values(), max_charge]), stage.value
            ):
                if not self._open_reservations:
                    raise build_budget_error(exceeded_limit)
                self._reservation_closed.clear()
                await self._reservation_closed.wait()
            reservation_id = self.add_charge(replace(max_charge, settled=False))
            self._open_reservations.add(reservation_id)
        return reservation_id

    def close_reservation(self, reservation_id: int, actual_charge: Charge | None) -> None:
        """Settle a reservation with `actual_charge`.

        If that is None, the call may have been billed, and the whole reservation counts as spent.
        """
        if actual_charge:
            self._charges[reservation_id] = actual_charge
            self._journal.stage_charge(reservation_id, actual_charge)
        self._open_reservations.discard(reservation_id)
        self._reservation_closed.set()

    def add_charge(self, charge: Charge) -> int:
        """Stage `charge` in the journal and return its ID."""
        charge_id = max(self._charges, default=0) + 1
        self._charges[charge_id] = charge
        self._journal.stage_charge(charge_id, charge)
        return charge_id

    @asynccontextmanager
    async def enforce_deadline(self, stage: BudgetStage) -> AsyncIterator[None]:
        """Raise `budget_spent` if the block runs past the fraction of the time limit that `stage` may use."""
        if self._max_seconds is None:
            yield
            return
        remaining_seconds = (
            self._max_seconds * min(stage.value, _MAX_DEADLINE_FRACTION) - self._journal.get_elapsed_seconds()
        )
        if remaining_seconds <= 0:
            raise build_budget_error(f"{self._max_seconds:g} seconds")
        try:
            async with asyncio.timeout(remaining_seconds):
                yield
        except TimeoutError:
            raise build_budget_error(f"{self._max_seconds:g} seconds") from None

    def _find_exceeded_limit(self, total: Charge, fraction: float) -> str | None:
        """Return a description of the first limit of which `total` uses more than `fraction`, if any."""
        if total.input_tokens + total.output_tokens > self.max_tokens * fraction:
            return f"{self.max_tokens:,} tokens"
        if total.usd > self.max_usd * fraction:
            return f"${self.max_usd:g}"
        if total.model_calls > MAX_LLM_CALLS * fraction:
            return f"{MAX_LLM_CALLS} model calls"
        return None


def _sum_charges(charges: list[Charge]) -> Charge:
    return Charge(
        model_calls=sum(charge.model_calls for charge in charges),
        searches=sum(charge.searches for charge in charges),
        input_tokens=sum(charge.input_tokens for charge in charges),
        output_tokens=sum(charge.output_tokens for charge in charges),
        usd=sum(charge.usd for charge in charges),
    )
