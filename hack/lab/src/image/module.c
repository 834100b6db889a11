/* The smallest Redis module: it only registers its name, "lab", so that MODULE LIST shows it. */

typedef int (*get_api_fn)(const char *name, void *function);
typedef void (*set_attributes_fn)(void *context, const char *name, int version, int api_version);

int RedisModule_OnLoad(void *context, void **argv, int argc) {
    /* The module ABI puts the function that looks up all others in the context's first word. */
    get_api_fn get_api = *(get_api_fn *)context;
    set_attributes_fn set_attributes;

    if (get_api("RedisModule_SetModuleAttribs", &set_attributes) != 0) return 1;
    set_attributes(context, "lab", 1, 1);
    return 0;
}
