"""Truncated backpropagation through time.

A model remembers its last few inputs, each with the state that it met. `learn` runs them again
from the oldest state with today's weights, and notes only the state before each step. Going back,
it runs each step a second time for its activations, so RAM grows with the depth by just an input
and a state.

A frame is a state, a word that is 1 if the step happened, and an input. Those from before the
start of the sequence are zeros: they are run too, but leave neither state nor gradient.
"""

from ..kernels import moving
from ..language import I8, I32, Int, Value
from ..program import WORD, Buffer, Step, Tensor
from .registers import VERDICT, Registers


class History:
    """`source` is the caller's input, and `working` the copy of it that the layers read."""

    def __init__(self, states: list[Buffer], working: Tensor, depth: int) -> None:
        self.states, self.working, self.past = states, working, depth - 1
        self.source = Tensor.new(working.shape, working.quant) if self.past else working
        self.state_bytes = sum(state.size for state in states)
        size = working.buffer.size
        self.frame_bytes = self.state_bytes + WORD + size + -size % WORD
        self.ring = Buffer(self.past * self.frame_bytes, persistent=True)
        self.oldest = Buffer(WORD, persistent=True)  # bytes into the ring
        self.frames, self.cursor = Buffer(depth * self.frame_bytes), Buffer(WORD)
        self.before, self.after = Buffer(self.state_bytes), Buffer(self.state_bytes)

    def record(self) -> Step:
        """Before a prediction."""
        k = Step("record")
        self._remember(k)
        _copy(k, k.at(self.source), k.at(self.working), self.working.buffer.size)
        return k

    def begin(self) -> Step:
        """Lay the frames out in order, the new one last, and go to the first."""
        k = Step("begin")
        self._save_state(k, k.at(self.before))
        if self.past:
            frame, place = k.var(k.at(self.frames)), k.var(k.load(I32, k.at(self.oldest)))
            with k.loop(self.past):
                _copy(k, k.at(self.ring) + place, frame, self.frame_bytes)
                frame += self.frame_bytes
                place.set(self._following(k, place))
            self._save_input(k, frame)
            self._go_to(k, 0)
        return k

    def advance(self) -> Step:
        """After running an old step: the next frame gets the state that it left."""
        k, offset = Step("advance"), self.frame_bytes
        cursor = k.load(I32, k.at(self.cursor))
        frame = k.at(self.frames) + cursor
        with k.when(k.load(I32, frame, self.state_bytes).differs(0)):
            self._save_state(k, frame + offset)
        with k.otherwise():
            _copy(k, frame, frame + offset, self.state_bytes)
        self._go_to(k, cursor + offset)
        return k

    def arrive(self) -> Step:
        """After running the new step."""
        k = Step("arrive")
        self._save_state(k, k.at(self.after))
        return k

    def rewind(self, carried: list[Tensor], from_later_layers: list[Tensor]) -> Step:
        """Go to the frame before, whose outputs have no loss."""
        k = Step("rewind")
        frame = self._go_to(k, k.load(I32, k.at(self.cursor)) - self.frame_bytes)
        with k.when(k.load(I32, frame, self.state_bytes).equals(0)):
            for tensor in carried:
                moving.fill(k, tensor.buffer)
        for tensor in from_later_layers:
            moving.fill(k, tensor.buffer)
        return k

    def end(self, registers: Registers) -> Step:
        """Time moves on, unless the sample was refused."""
        k = Step("end")
        self._load_state(k, k.at(self.before))
        with k.when(registers.get(k, VERDICT).equals(0)):
            if self.past:
                self._remember(k)
            self._load_state(k, k.at(self.after))
        return k

    def _remember(self, k: Step) -> None:
        place = k.load(I32, k.at(self.oldest))
        frame = k.at(self.ring) + place
        self._save_state(k, frame)
        self._save_input(k, frame)
        k.store(I32, k.at(self.oldest), self._following(k, place))

    def _following(self, k: Step, place: Value) -> Value:
        following = place + self.frame_bytes
        return k.select(following < self.ring.size, following, 0)

    def _go_to(self, k: Step, cursor: Int) -> Value:
        k.store(I32, k.at(self.cursor), cursor)
        frame = k.at(self.frames) + cursor
        self._load_state(k, frame)
        _copy(k, frame + (self.state_bytes + WORD), k.at(self.working), self.working.buffer.size)
        return frame

    def _save_input(self, k: Step, frame: Value) -> None:
        k.store(I32, frame, 1, self.state_bytes)
        _copy(k, k.at(self.source), frame + (self.state_bytes + WORD), self.source.buffer.size)

    def _save_state(self, k: Step, place: Value) -> None:
        for state in self.states:
            _copy(k, k.at(state), place, state.size)
            place = place + state.size

    def _load_state(self, k: Step, place: Value) -> None:
        for state in self.states:
            _copy(k, place, k.at(state), state.size)
            place = place + state.size


def _copy(k: Step, source: Value, result: Value, size: int) -> None:
    moving.copy(k, source, result, 0, [moving.Axis(size, 1, 1)], I8)
