/* A small Redis module called "lab". LAB.INCR runs INCR, so that tests have a module that writes. FT._LIST stands for
   the search module's command, which is in @admin. Built with -DNAME='"other"', it is a second module with no commands. */

#ifdef NAME
#define HAS_COMMANDS 0
#else
#define HAS_COMMANDS 1
#define NAME "lab"
#endif

typedef int (*get_api_fn)(const char *name, void *function);
typedef int (*command_fn)(void *context, void **argv, int argc);

static void (*set_attributes)(void *context, const char *name, int version, int api_version);
static int (*create_command)(void *context, const char *name, command_fn run, const char *flags, int first_key,
                             int last_key, int step);
static void *(*call)(void *context, const char *command, const char *format, ...);
static int (*reply_with)(void *context, void *reply);
static void (*free_reply)(void *reply);
static int (*wrong_arity)(void *context);
static int (*reply_with_array)(void *context, long length);

static int increment(void *context, void **argv, int argc) {
    if (argc != 2) return wrong_arity(context);
    /* "!" replicates the command, and "E" makes a refusal a reply. */
    void *reply = call(context, "INCR", "!Es", argv[1]);
    reply_with(context, reply);
    free_reply(reply);
    return 0;
}

static int list_indexes(void *context, void **argv, int argc) { return reply_with_array(context, 0); }

int RedisModule_OnLoad(void *context, void **argv, int argc) {
    /* The module ABI puts the function that looks up all others in the context's first word. */
    get_api_fn get_api = *(get_api_fn *)context;

    if (get_api("RedisModule_SetModuleAttribs", &set_attributes) || get_api("RedisModule_CreateCommand", &create_command) ||
        get_api("RedisModule_Call", &call) || get_api("RedisModule_ReplyWithCallReply", &reply_with) ||
        get_api("RedisModule_FreeCallReply", &free_reply) || get_api("RedisModule_WrongArity", &wrong_arity) ||
        get_api("RedisModule_ReplyWithArray", &reply_with_array))
        return 1;
    set_attributes(context, NAME, 1, 1);
    return HAS_COMMANDS && (create_command(context, "lab.incr", increment, "write", 1, 1, 1) ||
                            create_command(context, "FT._LIST", list_indexes, "admin readonly", 0, 0, 0));
}
