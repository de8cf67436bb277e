"""The one way in: arguments become arrays, by the operator's signature.

`_signature` binds a call: types, shapes, `out=`, overlap and tensors. It describes the arrays as
`Operands`, with a stride for every axis of the call. `_pieces` hands those to the operator's loop:
whole if the loop can read them, else converted a piece at a time. The loop cuts them into tiles
with `_walk`.
"""
