// A library for the puppet to load while it is recorded.
void *late(void *callback)
{
    ((void (*)(void))callback)();
    return callback;
}
