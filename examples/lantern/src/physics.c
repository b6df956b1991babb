// Discs that bounce in a box: sweep and prune, then a few rounds of separation.
#include <math.h>
#include <stdlib.h>

#include "lantern.h"

enum { MAX_CONTACTS = 2048, SOLVER_ROUNDS = 8, SUBSTEPS = 3 };

struct contact {
    struct body *a, *b;
};

struct body Physics_Bodies[BODY_COUNT];

void Physics_Init(void)
{
    uint32_t seed = 1;
    for (struct body *body = Physics_Bodies; body < Physics_Bodies + BODY_COUNT; body++) {
        body->x = Game_Random(&seed) * WORLD_SIDE;
        body->y = Game_Random(&seed) * WORLD_SIDE;
        body->speed_x = Game_Random(&seed) * 40 - 20;
        body->speed_y = Game_Random(&seed) * 40 - 20;
        body->radius = 2 + Game_Random(&seed) * 3;
    }
}

static void Physics_Move(float *position, float *speed, float seconds)
{
    *position += *speed * seconds;
    if (*position < 0 || *position > WORLD_SIDE - 1) {
        *position = *position < 0 ? 0 : WORLD_SIDE - 1;
        *speed = -*speed;
    }
}

static void Physics_Integrate(float seconds)
{
    for (struct body *body = Physics_Bodies; body < Physics_Bodies + BODY_COUNT; body++) {
        Physics_Move(&body->x, &body->speed_x, seconds);
        Physics_Move(&body->y, &body->speed_y, seconds);
    }
}

static int Physics_CompareLeftEdges(const void *first, const void *second)
{
    const struct body *a = &Physics_Bodies[*(const uint16_t *)first];
    const struct body *b = &Physics_Bodies[*(const uint16_t *)second];
    const float gap = (a->x - a->radius) - (b->x - b->radius);
    return (gap > 0) - (gap < 0);
}

static size_t Physics_FindContacts(struct contact *contacts)
{
    uint16_t order[BODY_COUNT];
    for (size_t i = 0; i < BODY_COUNT; i++)
        order[i] = (uint16_t)i;
    qsort(order, BODY_COUNT, sizeof *order, Physics_CompareLeftEdges);

    size_t count = 0;
    for (size_t i = 0; i < BODY_COUNT; i++) {
        struct body *a = &Physics_Bodies[order[i]];
        for (size_t j = i + 1; j < BODY_COUNT && count < MAX_CONTACTS; j++) {
            struct body *b = &Physics_Bodies[order[j]];
            if (b->x - b->radius > a->x + a->radius)
                break;
            if (fabsf(a->y - b->y) < a->radius + b->radius)
                contacts[count++] = (struct contact){a, b};
        }
    }
    return count;
}

static void Physics_Separate(struct body *a, struct body *b)
{
    const float dx = b->x - a->x;
    const float dy = b->y - a->y;
    const float distance = sqrtf(dx * dx + dy * dy) + 0.01F;
    const float push = (a->radius + b->radius - distance) / distance / 8;
    if (push <= 0)
        return;
    a->x -= dx * push;
    a->y -= dy * push;
    b->x += dx * push;
    b->y += dy * push;
}

static void Physics_Collide(void)
{
    // Only the start is ever filled, so the rest keeps whatever earlier calls left on the stack.
    struct contact contacts[MAX_CONTACTS];
    const size_t count = Physics_FindContacts(contacts);
    for (int round = 0; round < SOLVER_ROUNDS; round++)
        for (size_t i = 0; i < count; i++)
            Physics_Separate(contacts[i].a, contacts[i].b);
}

void Physics_Step(float seconds)
{
    for (int i = 0; i < SUBSTEPS; i++) {
        Physics_Collide();
        Physics_Integrate(seconds / SUBSTEPS);
    }
}
