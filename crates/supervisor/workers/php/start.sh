#!/bin/sh
# Starts php-cgi, which is the first argument, as a FastCGI server on the socket that the worker inherits.
# Settings go on the command line, so that a PHP which the function starts does not get them.
set -eu

# The log is standard error. Events are marked, and the mark is no variable of the function's.
set -- "$@" -d "console.mark='$CONSOLE_MARK'" -d fastcgi.logging=0 -d error_log= -d log_errors=1 \
    -d display_errors=0 -d display_startup_errors=0 -d html_errors=0 -d expose_php=0
# The server limits time and the body's size.
set -- "$@" -d max_execution_time=0 -d max_input_time=-1 -d post_max_size=1024M -d upload_max_filesize=1024M \
    -d file_uploads=1 -d max_file_uploads=1000 -d max_input_vars=10000
set -- "$@" -d variables_order=GPCS -d request_order=GP -d register_argc_argv=0 -d user_ini.filename= -d opcache.enable=1
# Output.php holds the output, and so defines its own flush(). What pcntl_exec() starts could exit with 0 during a call,
# which the supervisor would then send again. What php.ini disables stays disabled.
set -- "$@" -d output_buffering=0 -d "disable_functions=\"flush,pcntl_exec,\${disable_functions}\""
# The folder is this process's own, also where there is no sandbox.
set -- "$@" -d "session.save_path='${TMPDIR:-/tmp}/sessions-$CONSOLE_MARK'" -d session.gc_probability=1
# For Libraries.php.
set -- "$@" -d "console.libraries='${CONSOLE_LIBRARIES:-}'"

# php-cgi would fork for the first of these, and could take the second for a reason to ignore its arguments.
unset PHP_FCGI_CHILDREN QUERY_STRING CONSOLE_MARK CONSOLE_LIBRARIES CONSOLE_IMAGE
export PHP_FCGI_MAX_REQUESTS=0
exec "$@" 0<&3 3<&- 4<&-
