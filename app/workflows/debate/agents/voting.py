"""Voting: blind first votes, then anonymous turns in rotating order until the agents agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from app.engine.calls.budget import BUDGET_SPENT
from app.engine.calls.llm import BAD_OUTPUT, PROMPT_TOO_LARGE, LlmTask
from app.engine.context import Context
from app.engine.durability.steps import gather_or_raise
from app.errors import CallFailed
from app.schemas.debate import Argument, Message, Position, Vote
from app.schemas.requests import DebateRequest
from app.schemas.results import RejectedClaim
from app.workflows.common.claims import build_citations, clean_uncited_text
from app.workflows.common.prompt_builder import quote_value
from app.workflows.common.report_sections import truncate_words
from app.workflows.debate.agents import search as search_agent
from app.workflows.debate.agents import sentiment as sentiment_agent
from app.workflows.debate.agents import valuation as valuation_agent
from app.workflows.debate.agents.fact_store import Fact, FactStore, GroundedJudgement
from app.workflows.debate.analyst_context import AnalystContext, format_risk_instructions
from app.workflows.debate.llm_tasks import FIRST_VOTE_TASK, RULING_TASK, TURN_TASK, Ballot, Judgement

JUDGE_NAME = "Judge"
FOCUS_BY_AGENT = {
    search_agent.AGENT_NAME: "the founders, the product and the gap in the market",
    sentiment_agent.AGENT_NAME: "what outsiders say, and whether the company's word can be trusted",
    valuation_agent.AGENT_NAME: "traction, cash and the price of the round",
}
MAX_ARGUMENTS = 4
MIN_FACTS = 4
MIN_FACT_TOKENS = 700
ARGUMENT_WORD_LIMITS = (80, 25, 8)


@dataclass(frozen=True, slots=True)
class Turn:
    """The vote and arguments of one agent, or of the judge, in one round. A `vote` of None abstains."""

    id: str
    agent: str
    round: int
    vote: Vote | None
    arguments: Sequence[GroundedJudgement] = ()
    would_change: str = ""
    changed_because: Sequence[Fact] = ()
    ignored_change: bool = False

    def to_message(self) -> Message:
        position = Position(
            vote=self.vote,
            arguments=[
                Argument(text=a.text, citations=build_citations(a.passages), rebuts=a.rebuts)
                for a in self.arguments
            ],
            would_change=self.would_change,
            changed_because=build_citations(GroundedJudgement("", self.changed_because).passages),
            ignored_change=self.ignored_change,
        )
        role = "judge" if self.agent == JUDGE_NAME else "debater"
        return Message(id=self.id, agent_name=self.agent, role=role, round=self.round, content=position)

    def format_prompt_line(self, current_agent: str | None, max_words: int) -> str:
        """Format the turn without its agent's name, marking it if it belongs to `current_agent`."""
        arguments = [
            {"text": truncate_words(argument.text, max_words), "facts": [fact.id for fact in argument.facts]}
            for argument in self.arguments
        ]
        return (
            f"{self.id}{' (yours)' if current_agent == self.agent else ''}: "
            f"{quote_value({'vote': self.vote, 'arguments': arguments})}"
        )


@dataclass(slots=True)
class VotingPanel:
    """Runs the vote and records its turns."""

    context: Context
    request: DebateRequest
    analyst_context: AnalystContext
    fact_store: FactStore
    summary_lines: Sequence[str]
    """Prompt lines with the scores and the open questions."""
    turns: list[Turn] = field(default_factory=list)
    round_count: int = 0
    rejected: list[RejectedClaim] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)

    def get_latest_turns(self) -> dict[str, Turn]:
        """Return the latest turn of each agent except the judge."""
        return {turn.agent: turn for turn in self.turns if turn.agent != JUDGE_NAME}

    def get_first_votes(self) -> dict[str, Vote | None]:
        return {turn.agent: turn.vote for turn in self.turns if turn.agent != JUDGE_NAME and not turn.round}

    def has_consensus(self) -> bool:
        return {turn.vote for turn in self.get_latest_turns().values()} in ({"GO"}, {"NOGO"})

    async def decide_verdict(self) -> Vote:
        """Return the agents' majority vote, or the judge's ruling if there is no majority or no debate."""
        if self.request.mode == "debate":
            await self._run_rounds()
            tally = Counter(turn.vote for turn in self.get_latest_turns().values())
            if max(tally["GO"], tally["NOGO"]) > len(FOCUS_BY_AGENT) / 2:
                return "GO" if tally["GO"] > tally["NOGO"] else "NOGO"
        await self.context.start_phase("judge", self.round_count)
        ruling = await self.call_llm(RULING_TASK, [], list(self.get_latest_turns().values()))
        arguments = self.ground_judgements(ruling.grounds)
        self.turns.append(
            Turn(
                self._get_next_turn_id(),
                JUDGE_NAME,
                self.round_count,
                ruling.vote,
                arguments,
                clean_uncited_text(ruling.would_change),
            )
        )
        vote: Vote = ruling.vote
        return vote

    async def _run_rounds(self) -> None:
        await self.context.start_phase("vote", 0)
        agents = list(FOCUS_BY_AGENT)
        ballots = await gather_or_raise(self._request_ballot(FIRST_VOTE_TASK, agent, []) for agent in agents)
        for agent, ballot in zip(agents, ballots, strict=True):
            self._record_ballot(agent, ballot, [])
        while self.round_count < self.request.max_rounds and any(ballots) and not self._should_stop():
            self.round_count += 1
            await self.context.start_phase("debate", self.round_count)
            start_index = (self.round_count - 1) % len(agents)
            for agent in agents[start_index:] + agents[:start_index]:
                visible_turns = [
                    turn for turn in self.turns if turn in self.get_latest_turns().values() and turn.vote
                ]
                self._record_ballot(
                    agent, await self._request_ballot(TURN_TASK, agent, visible_turns), visible_turns
                )
                if self._should_stop():
                    break

    def _should_stop(self) -> bool:
        return self.has_consensus() or bool(self.partial_reasons)

    async def _request_ballot(
        self, task: LlmTask[Ballot], agent: str, visible_turns: Sequence[Turn]
    ) -> Ballot | None:
        """Return the ballot of `agent`, or None if the output stays invalid or the budget is exhausted."""
        try:
            ballot: Ballot = await self.call_llm(
                task, [f"Your angle: {FOCUS_BY_AGENT[agent]}."], visible_turns, agent
            )
        except CallFailed as failure:
            if failure.code == BUDGET_SPENT:
                self.partial_reasons[:] = [f"{failure.message} The debate was cut short."]
            elif failure.code != BAD_OUTPUT:
                raise
            return None
        return ballot

    def _record_ballot(self, agent: str, ballot: Ballot | None, visible_turns: Sequence[Turn]) -> None:
        """Append `ballot` as a turn. A changed vote is ignored unless the change cites a known fact."""
        previous_turn = self.get_latest_turns().get(agent)
        if not ballot:
            if not previous_turn:
                self.turns.append(Turn(self._get_next_turn_id(), agent, self.round_count, None))
            return  # in later rounds, the agent's last valid vote still counts
        rebuttable_ids = {None, *(turn.id for turn in visible_turns if turn.agent != agent)}
        for argument in ballot.arguments:
            if argument.rebuts not in rebuttable_ids:
                self.rejected.append(
                    RejectedClaim(text=argument.text, reason="It rebuts a message that nobody sent.")
                )
        arguments = [
            replace(grounded_judgement, rebuts=argument.rebuts)
            for argument in ballot.arguments[:MAX_ARGUMENTS]
            if argument.rebuts in rebuttable_ids
            for grounded_judgement in self.ground_judgements([argument])
        ]
        turn = Turn(
            self._get_next_turn_id(),
            agent,
            self.round_count,
            ballot.vote,
            arguments,
            clean_uncited_text(ballot.would_change),
        )
        if previous_turn and previous_turn.vote and previous_turn.vote != ballot.vote:
            if cited_facts := self.fact_store.get_facts(ballot.changed_because):
                turn = replace(turn, changed_because=cited_facts)
            else:
                turn = replace(
                    previous_turn, id=turn.id, round=self.round_count, changed_because=(), ignored_change=True
                )
        self.turns.append(turn)

    def ground_judgements(self, judgements: Sequence[Judgement]) -> list[GroundedJudgement]:
        """Return the `judgements` that pass the deterministic checks, and add the others to `rejected`."""
        valid_judgements = []
        for judgement in judgements[:MAX_ARGUMENTS]:
            grounded_judgement, rejection_reason = self.fact_store.ground_judgement(
                judgement, self.user_input
            )
            if rejection_reason:
                self.rejected.append(RejectedClaim(text=grounded_judgement.text, reason=rejection_reason))
            else:
                valid_judgements.append(grounded_judgement)
        return valid_judgements

    @property
    def user_input(self) -> str:
        """Text whose named entities a judgement may use without support from a passage."""
        return (
            f"{self.request.company} {self.request.sector or ''} {self.request.thesis or ''} GO NOGO Series A"
        )

    async def call_llm(
        self,
        task: LlmTask[Any],
        instructions: list[str],
        visible_turns: Sequence[Turn],
        current_agent: str | None = None,
    ) -> Any:
        """Run `task` on the facts and `visible_turns`, truncating both to fit the context window."""
        thesis = (
            quote_value(self.request.thesis)
            if self.request.thesis
            else "none given; it invests before Series A."
        )
        header_lines = [
            self.analyst_context.format_subject(),
            f"The fund's thesis: {thesis}",
            format_risk_instructions(self.request.risk_tolerance),
            "Facts:",
        ]
        llm = self.analyst_context.prompt_builder.llm
        # In a small context window, truncate the messages before dropping facts.
        for max_words in ARGUMENT_WORD_LIMITS:
            messages = [turn.format_prompt_line(current_agent, max_words) for turn in visible_turns]
            footer_lines = [
                *self.summary_lines,
                *(["Messages:"] if visible_turns else []),
                *messages,
                *instructions,
            ]
            if (
                token_budget := llm.get_evidence_token_budget(task, "\n".join(header_lines + footer_lines))
            ) >= MIN_FACT_TOKENS:
                break
        fact_lines = self.fact_store.format_prompt_lines(token_budget)
        if not fact_lines:
            raise llm.build_prompt_too_large_error()
        while True:
            try:
                return await llm.generate_output(task, "\n".join(header_lines + fact_lines + footer_lines))
            except CallFailed as failure:
                if failure.code != PROMPT_TOO_LARGE or len(fact_lines) <= MIN_FACTS:
                    raise
                fact_lines = fact_lines[: len(fact_lines) // 2]

    def _get_next_turn_id(self) -> str:
        return f"m{len(self.turns) + 1}"
