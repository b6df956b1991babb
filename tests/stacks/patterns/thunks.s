# The table of jumps that an incremental link puts first. Calls and pointers lead to it, not to the functions.
.text
    .fill 5, 1, 0xcc
.irp name, linked_inner, linked_spare, linked_leaf, linked_method, linked_unused
    packed thunk_\name
    .byte 0xe9
    .long \name - thunk_\name\().end
    thunk_\name\().end:
.endr
    .fill 32, 1, 0xcc

caller linked_spare, thunk_linked_leaf
caller linked_inner, thunk_linked_leaf
leaf linked_leaf
caller linked_method, thunk_linked_inner
leaf linked_unused
caller linked, thunk_linked_inner
caller linked_virtually, "[saved + 16]"

.data
    .dc.a thunk_linked_method
.text
