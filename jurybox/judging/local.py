"""Judges that are transformers models in this process. Calls that wait together run as one batch."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

import torch

from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.language.chat import Chat
from jurybox.language.loading import context_length, load_model, load_tokenizer
from jurybox.language.prefix import next_token_logits, read_prefix

_MOST_IN_A_BATCH = 32
_GATHER_SECONDS = 0.02
_TIE_MARGIN = 1e-3  # In log-odds: above rounding error, and far below any real preference.


class LocalModel:
    def __init__(self, name: str) -> None:
        self._model, self._chat = load_model(name), Chat(load_tokenizer(name))
        self._waiting: list[tuple[Request, asyncio.Future[Reply | Failure]]] = []

    async def ask(self, request: Request, turn: asyncio.Lock) -> Reply | Failure:
        """`turn` is shared by the models on one device, which run one batch at a time."""
        answer: asyncio.Future[Reply | Failure] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if len(self._waiting) == 1:
            self._draining = asyncio.create_task(self._drain(turn))
        return await answer

    async def _drain(self, turn: asyncio.Lock) -> None:
        while self._waiting:
            await asyncio.sleep(_GATHER_SECONDS)
            async with turn:
                batch = self._waiting[:_MOST_IN_A_BATCH]
                try:
                    replies = await asyncio.to_thread(self.reply, [request for request, _ in batch])
                except Exception as error:  # Such as running out of memory: callers must not wait for ever.
                    replies = [Failure("fatal", f"{type(error).__name__}: {error}")] * len(batch)
            del self._waiting[: len(batch)]
            for (_, answer), reply in zip(batch, replies, strict=True):
                answer.set_result(reply)

    def reply(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        replies = iter(self._reply([part for request in requests for part in request.parts or [request]]))
        return [
            _numbered([next(replies) for _ in own.parts]) if own.parts else next(replies) for own in requests
        ]

    @torch.inference_mode()
    def _reply(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        replies: dict[int, Reply | Failure] = {}
        alike: dict[object, dict[int, list[list[int]]]] = defaultdict(dict)
        for row, request in enumerate(requests):
            readout = request.readout
            turns = filter(None, [request.user, readout and readout.swapped])
            opening = self._chat.defuse(readout.opening) if readout else ""
            prompts = self._chat.encode([self._chat.render(request.system, turn) + opening for turn in turns])
            if max(map(len, prompts)) + request.max_tokens > context_length(self._model.config):
                replies[row] = Failure(
                    "too_long", f"over the model's {context_length(self._model.config)} tokens"
                )
            else:
                alike[readout and readout[:2], request.max_tokens][row] = prompts
        for group in alike.values():
            first = requests[next(iter(group))]
            prompts = [prompt for own in group.values() for prompt in own]
            if first.readout is None:
                endings = self._generate(prompts, first.max_tokens)
            else:
                read = self._compare if first.readout.kind == "pair" else self._score
                endings = [(text, "stop", 1) for text in read(prompts, first.readout.opening)]
            for (row, own), (text, finish_reason, length) in zip(group.items(), endings, strict=True):
                replies[row] = Reply(text, finish_reason, sum(map(len, own)), length, 0)
        return [replies[row] for row in range(len(requests))]

    def _score(self, prompts: list[list[int]], opening: str) -> list[str]:
        chances = self._logits(prompts, "0123456789", opening).softmax(-1)
        return [f"{score:.4f}" for score in (chances @ torch.arange(10.0)).tolist()]

    def _compare(self, prompts: list[list[int]], opening: str) -> list[str]:
        """Subtracting the swapped order's log-odds cancels the model's liking for a position."""
        logits = self._logits(prompts, [" A", " B"], opening)
        for_first = logits[:, 0] - logits[:, 1]
        margins = (for_first[0::2] - for_first[1::2]).tolist()
        # A margin that is not a number reads as an invalid reply.
        return ["tie" if abs(m) <= _TIE_MARGIN else "A" if m > 0 else "B" if m < 0 else "" for m in margins]

    def _logits(self, prompts: list[list[int]], options: Sequence[str], opening: str) -> torch.Tensor:
        alike = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*(p[:-1] for p in prompts), strict=False))
        shared = len(list(alike))
        prefix = read_prefix(self._model, prompts[0][:shared])
        order = sorted(range(len(prompts)), key=prompts.__getitem__)  # Neighbours share the most.
        among = self._chat.reply_tokens(options, opening)
        logits = next_token_logits(self._model, [(prefix, [prompts[row][shared:] for row in order])], among)
        return logits.cpu()[torch.tensor(order).argsort()]

    def _generate(self, prompts: list[list[int]], max_tokens: int) -> list[tuple[str, str, int]]:
        tokenizer, width = self._chat.tokenizer, max(map(len, prompts))
        stops = self._model.generation_config.eos_token_id
        stops = [tokenizer.eos_token_id, *(stops if isinstance(stops, list) else filter(None, [stops]))]
        padded = [[stops[0]] * (width - len(prompt)) + prompt for prompt in prompts]
        mask = [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts]
        output = self._model.generate(
            input_ids=torch.tensor(padded, device=self._model.device),
            attention_mask=torch.tensor(mask, device=self._model.device),
            max_new_tokens=max_tokens,
            do_sample=False,
            eos_token_id=stops,
            pad_token_id=stops[0],
        )
        endings = []
        for tokens in output[:, width:].tolist():
            length = next((place for place, token in enumerate(tokens) if token in stops), len(tokens))
            endings.append(
                (tokenizer.decode(tokens[:length]), "stop" if length < len(tokens) else "length", length)
            )
        return endings


def _numbered(parts: Sequence[Reply | Failure]) -> Reply | Failure:
    """The criteria's replies as the one that an API judge would give."""
    replies = [part for part in parts if isinstance(part, Reply)]
    if len(replies) < len(parts):
        return next(part for part in parts if isinstance(part, Failure))
    text = "\n".join(f"{number}: {reply.text}" for number, reply in enumerate(replies, 1))
    return Reply(text, "stop", sum(reply.input_tokens for reply in replies), len(replies), 0)
