"""Instructions through which the lanes of a warp exchange values."""

import numpy as np

from app.virtual_gpu.batch import Batch
from app.virtual_gpu.checks import undefined_values
from app.virtual_gpu.datatypes import DTYPES, WARP, Array
from app.virtual_gpu.instructions.atomics import REDUCTIONS
from app.virtual_gpu.instructions.operands import Step, as_list, decodes, reader, value_of, writer
from app.virtual_gpu.program import Instruction


def _from_lanes(batch: Batch, value: Array, lanes: Array) -> Array:
    if value.shape[1] == 1:
        return value
    columns = (np.arange(batch.shape[1]) & -WARP) + lanes
    return value.take(columns[0], axis=1) if len(columns) == 1 else np.take_along_axis(value, columns, axis=1)


def _members(batch: Batch, instruction: Instruction) -> Array:
    return np.asarray(batch.ballot(batch.active) & value_of(batch, instruction.operands[-1], "b32"))


@decodes("shfl")
def shuffle(instruction: Instruction) -> Step | None:
    mode = instruction.option("up", "down", "bfly", "idx")
    target, flag = (*as_list(instruction.operands[0]), None)[:2]
    write, write_flag = writer(target, DTYPES["b32"]), writer(flag, DTYPES["pred"])
    read_value, read_choice, read_limits = (reader(each, DTYPES["s32"]) for each in instruction.operands[1:4])

    def step(batch: Batch) -> None:
        lane, choice, limits = batch.lane.view(np.int32), read_choice(batch) & 31, read_limits(batch)
        fixed = limits >> 8 & 31
        last = lane & fixed | limits & 31 & ~fixed
        if mode == "idx":
            source = lane & fixed | choice & ~fixed
        else:
            source = lane - choice if mode == "up" else lane + choice if mode == "down" else lane ^ choice
        inside = source >= last if mode == "up" else source <= last
        source = np.where(inside, source, lane)
        result = _from_lanes(batch, read_value(batch).view(np.uint32), source)
        if batch.mask is not None and batch.mask.shape[1] > 1:
            result = result * _from_lanes(batch, batch.mask, source)  # an absent lane gives 0 on the hardware
        if batch.undefined and target:
            origins = undefined_values.origin_of(batch, instruction.operands[1])
            undefined_values.assign(batch, target.number, _from_lanes(batch, origins * batch.active, source))
        write(batch, result)
        write_flag(batch, inside)

    return step


@decodes("vote")
def vote(instruction: Instruction) -> Step | None:
    mode = instruction.option("all", "any", "uni", "ballot") or ""
    write = writer(instruction.operands[0], DTYPES[instruction.types[0]])

    def step(batch: Batch) -> None:
        members = _members(batch, instruction)
        yes = batch.ballot(value_of(batch, instruction.operands[1], "pred")) & members
        write(
            batch, {"all": yes == members, "any": yes != 0, "uni": (yes == 0) | (yes == members), "ballot": yes}[mode]
        )

    return step


@decodes("activemask")
def active_mask(instruction: Instruction) -> Step | None:
    write = writer(instruction.operands[0], DTYPES["b32"])
    return lambda batch: write(batch, batch.ballot(batch.active))


@decodes("match")
def match(instruction: Instruction) -> Step | None:
    target, flag = (*as_list(instruction.operands[0]), None)[:2]
    write, write_flag = writer(target, DTYPES["b32"]), writer(flag, DTYPES["pred"])

    def step(batch: Batch) -> None:
        values = batch.by_warp(value_of(batch, instruction.operands[1], instruction.types[0]))
        equal = np.packbits(values[..., None] == values[:, :, None], axis=-1, bitorder="little").view(np.uint32)
        members = _members(batch, instruction)
        peers = equal.reshape(len(values), -1) & members
        write(batch, peers * (peers == members) if "all" in instruction.modifiers else peers)
        write_flag(batch, peers == members)

    return step


@decodes("redux")
def reduce(instruction: Instruction) -> Step | None:
    name, kind = instruction.modifiers[1:]
    operation, dtype = REDUCTIONS[name], DTYPES[kind]
    limits, write = np.iinfo(dtype), writer(instruction.operands[0], dtype)
    neutral = dtype.type({"min": limits.max, "max": limits.min, "and": limits.max}.get(name, 0))

    def step(batch: Batch) -> None:
        members, values = _members(batch, instruction), batch.by_warp(value_of(batch, instruction.operands[1], kind))
        if (members == 0xFFFFFFFF).all():
            write(batch, operation.reduce(values, axis=-1, dtype=dtype).repeat(WARP, axis=1))
            return
        chosen = batch.by_warp(members)[..., None] >> np.arange(WARP, dtype=np.uint32) & 1
        result = operation.reduce(np.where(chosen, values[:, :, None], neutral), axis=-1, dtype=dtype)
        write(batch, result.reshape(len(result), -1))

    return step


@decodes("bar")
def synchronise(instruction: Instruction) -> Step | None:
    """`bar.warp.sync`: the scheduler has brought the lanes together by now."""
    return lambda batch: None
