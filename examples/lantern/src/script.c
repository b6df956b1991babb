// A tree-walking interpreter for the script that blows wind over the bodies.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "lantern.h"

enum { NODE_COUNT = 63, SCRIPTED_BODIES = 300 };
enum opcode { OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_CHOOSE, OP_CALL, OP_CONSTANT, OP_X, OP_Y };

// The operands of node n are nodes 2n + 1 and 2n + 2.
static struct {
    enum opcode opcode;
    float constant;
} nodes[NODE_COUNT];

static float Script_Wave(float a, float b)
{
    return sinf(a) * cosf(b);
}

static float Script_Decay(float a, float b)
{
    return a * expf(-fabsf(b));
}

// Rounds by way of text, as scripts do.
static float Script_Round(float a, float b)
{
    char text[512];
    (void)snprintf(text, sizeof text, "%.2f", (double)(a + b));
    return (float)strtod(text, NULL);
}

static float Script_Evaluate(size_t node, const struct body *body);

static float Script_CallNative(size_t node, const struct body *body)
{
    static float (*const natives[])(float, float) = {Script_Wave, Script_Decay, Script_Round};
    const float a = Script_Evaluate(2 * node + 1, body);
    const float b = Script_Evaluate(2 * node + 2, body);
    return natives[node % COUNT(natives)](a, b);
}

static float Script_Evaluate(size_t node, const struct body *body)
{
    const size_t left = 2 * node + 1;
    const size_t right = left + 1;
    switch (nodes[node].opcode) {
    case OP_ADD:
        return Script_Evaluate(left, body) + Script_Evaluate(right, body);
    case OP_SUBTRACT:
        return Script_Evaluate(left, body) - Script_Evaluate(right, body);
    case OP_MULTIPLY:
        return Script_Evaluate(left, body) * Script_Evaluate(right, body);
    case OP_CHOOSE:
        return Script_Evaluate(body->speed_x < 0 ? left : right, body);
    case OP_CALL:
        return Script_CallNative(node, body);
    case OP_X:
        return body->x / WORLD_SIDE;
    case OP_Y:
        return body->y / WORLD_SIDE;
    default:
        return nodes[node].constant;
    }
}

void Script_Init(void)
{
    uint32_t seed = 7;
    for (size_t node = 0; node < NODE_COUNT; node++) {
        const bool is_leaf = node >= NODE_COUNT / 2;
        nodes[node].opcode = (enum opcode)(is_leaf ? OP_CONSTANT + node % 3 : node % OP_CONSTANT);
        nodes[node].constant = Game_Random(&seed);
    }
}

void Script_Update(void)
{
    for (struct body *body = Physics_Bodies; body < Physics_Bodies + SCRIPTED_BODIES; body++)
        body->speed_y += Script_Evaluate(0, body) / 16;
}
