// Virtual calls through templates. Every call here could lead to every method, so only offsets tell the frames
// of the shallow tree from the remains of the deep one.
#include "kinds.h"

struct Node {
    virtual void visit() const = 0;
};

LEAF(in_method, "main;Group<1>::visit;Group<2>::visit;Work::visit")

struct Rest : Node {
    FUNCTION void visit() const override { sink++; }
};

struct Work : Node {
    FUNCTION void visit() const override
    {
        in_method();
        sink++;
    }
};

template <int Kind> struct Group : Node {
    const Node *child;
    explicit Group(const Node *node) : child(node) {}
    FUNCTION void visit() const override
    {
        char room[Kind < 3 ? 700 : 8];
        __asm__ volatile("" : : "r"(room) : "memory");
        child->visit();
        sink += Kind;
    }
};

int main()
{
    const Rest rest;
    const Node *volatile tree = &rest;
    for (int i = 0; i < 20; i++)
        tree = new Group<3>(new Group<4>(tree));
    tree->visit();
    tree = new Group<1>(new Group<2>(new Work));
    tree->visit();
    return 0;
}
