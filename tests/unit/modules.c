// The modules of a process, against a plain search of a list.
#include "profstream/stream/modules.h"
#include "unit.h"

enum { MODULE_COUNT = 12, ADDRESS_COUNT = 64 };

static bool holds(const struct ps_module *module, uint64_t address)
{
    return address - module->base < module->size;
}

static const char *first_holder(const struct ps_module *list, size_t count, uint64_t address)
{
    for (size_t i = 0; i < count; i++)
        if (holds(&list[i], address))
            return list[i].name;
    return "none";
}

static void check_random_layout(uint64_t *seed)
{
    struct ps_module list[MODULE_COUNT];
    struct ps_modules *modules = ps_modules_create();
    for (size_t count = 0; count < MODULE_COUNT; count++) {
        struct ps_module module = {.base = random_below(seed, 48), .name = &"abcdefghijkl"[count]};
        module.size = 1 + random_below(seed, 16);
        const bool replace = random_below(seed, 3) == 0;
        for (size_t i = 0; replace && i < count; i++)
            if (holds(&list[i], module.base) || holds(&module, list[i].base))
                list[i].size = 0;
        list[count] = module;
        assert_true(ps_modules_add(modules, &module, replace, &(struct ps_error){0}));
        for (uint64_t address = 0; address < ADDRESS_COUNT; address++) {
            const struct ps_module *found = ps_modules_at(modules, address);
            assert_string_equal(found ? found->name : "none", first_holder(list, count + 1, address));
        }
    }
    ps_modules_destroy(modules);
}

TEST(the_first_listed_holds_an_address_until_it_is_replaced)
{
    uint64_t seed = 1;
    for (int i = 0; i < 500; i++)
        check_random_layout(&seed);
}

TEST(a_module_at_the_top_of_memory_does_not_wrap)
{
    struct ps_modules *modules = ps_modules_create();
    const struct ps_module top = {.base = UINT64_MAX - 15, .size = 64, .name = "top"};
    assert_true(ps_modules_add(modules, &top, false, &(struct ps_error){0}));
    assert_non_null(ps_modules_at(modules, UINT64_MAX - 1));
    assert_null(ps_modules_at(modules, 1));
    ps_modules_destroy(modules);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_listed_holds_an_address_until_it_is_replaced),
        cmocka_unit_test(a_module_at_the_top_of_memory_does_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
