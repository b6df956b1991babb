// Creatures that steer bodies, each kind through its own table of methods.
#include <math.h>

#include "lantern.h"

enum { ACTOR_COUNT = 100 };

struct actor_class {
    void (*think)(struct body *self);
    float (*appeal)(const struct body *self, const struct body *other);
};

static void Actor_SteerToward(struct body *self, const struct body *goal, float speed)
{
    const float heading = atan2f(goal->y - self->y, goal->x - self->x);
    self->speed_x = speed * cosf(heading);
    self->speed_y = speed * sinf(heading);
}

static const struct body *Actor_ChooseGoal(const struct body *self, const struct actor_class *kind)
{
    const struct body *best = self;
    float best_appeal = -INFINITY;
    for (const struct body *other = Physics_Bodies; other < Physics_Bodies + BODY_COUNT; other++) {
        const float appeal = kind->appeal(self, other);
        if (other != self && appeal > best_appeal) {
            best = other;
            best_appeal = appeal;
        }
    }
    return best;
}

static const struct actor_class *Actor_ClassOf(const struct body *body);

static float Moth_Appeal(const struct body *self, const struct body *other)
{
    return other->radius / (1 + fabsf(other->x - self->x) + fabsf(other->y - self->y));
}

static void Moth_Think(struct body *self)
{
    Actor_SteerToward(self, Actor_ChooseGoal(self, Actor_ClassOf(self)), 25);
}

static float Bat_Appeal(const struct body *self, const struct body *other)
{
    const float dx = other->x + other->speed_x - self->x;
    const float dy = other->y + other->speed_y - self->y;
    return -sqrtf(dx * dx + dy * dy) * other->radius;
}

static void Bat_Think(struct body *self)
{
    const struct body *prey = Actor_ChooseGoal(self, Actor_ClassOf(self));
    Actor_SteerToward(self, prey, prey->radius < self->radius ? 40 : -40);
}

static const struct actor_class *Actor_ClassOf(const struct body *body)
{
    static const struct actor_class classes[] = {{Moth_Think, Moth_Appeal}, {Bat_Think, Bat_Appeal}};
    return &classes[body->radius > 4];
}

// Ends in a jump through the table, so it is on no stack while the method runs.
void Actor_Think(struct body *self)
{
    self->speed_x /= 2;
    self->speed_y /= 2;
    Actor_ClassOf(self)->think(self);
}

void Actor_UpdateAll(void)
{
    for (size_t i = 0; i < ACTOR_COUNT; i++)
        Actor_Think(&Physics_Bodies[i]);
}
