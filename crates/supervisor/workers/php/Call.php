<?php

declare(strict_types=1);

namespace FissionConsole;

/** One request under php-cgi, from its start to its end. Every call runs this, so it loads the rest only as needed. */
final class Call
{
    private const FATAL_ERRORS = E_ERROR | E_PARSE | E_CORE_ERROR | E_COMPILE_ERROR | E_USER_ERROR;

    /** @var array<string, mixed> what LoadCheck found */
    public static array $plan;
    /** Whether `exit` is a failure now, as it is in a function. */
    public static bool $mustReturn = false;
    /** @var array<string, object> */
    private static array $context = [];
    private static bool $answered = false;
    private static bool $failed = false;
    private static bool $hasSessions = false;

    /** Prepares for the user's file, and returns what to include. Ends the request if that is not needed. */
    public static function begin(): string
    {
        $warning = error_get_last();
        $plan = json_decode(self::take('CONSOLE_PLAN'), true);
        $kind = $plan['kind'];
        self::prepare($plan);
        if ($warning) {
            Input::refuseIfCut($warning['message']);
        }
        if ($kind === 'app') {
            if (str_contains($_SERVER['PATH_INFO'], '.') && StaticFiles::serve($_SERVER['PATH_INFO'])) {
                exit;
            }
        } else {
            self::prepareHandler();
        }
        if (isset($_SERVER['CONSOLE_SESSIONS'])) {
            self::$hasSessions = true;
            Sessions::restore(self::take('CONSOLE_SESSIONS'));
        }
        if ($plan['include'][0] !== '/') {
            Bom::register();
        }
        self::$mustReturn = $kind === 'function';
        return $plan['include'];
    }

    /** Goes on after the user's file has run, with what it returned. */
    public static function answer(mixed $returned): void
    {
        if (self::$plan['kind'] === 'function') {
            Output::log(Output::take());
            try {
                self::send((self::$plan['symbol'])(self::$context));
            } catch (\Throwable $error) {
                // Not left to the handler for exceptions, which the function may have replaced.
                self::failWith($error);
            }
            self::$mustReturn = false;
        } else {
            self::send($returned === 1 ? null : $returned); // 1 is what a file without `return` gives.
        }
    }

    /**
     * Sets what PHP forgets after each request.
     *
     * @param array<string, mixed> $plan
     */
    public static function prepare(array $plan): void
    {
        self::$plan = $plan;
        register_shutdown_function([self::class, 'shutDown']);
        set_exception_handler([self::class, 'failWith']);
        ini_set('memory_limit', "{$plan['memory_mb']}M");
        foreach ($plan['env'] as $name => $value) {
            putenv("$name=$value");
            $_ENV[$name] = $value;
            $_SERVER[$name] ??= $value;
        }
        chdir($plan['folder']);
        $_SERVER['DOCUMENT_ROOT'] = $plan['folder'];
        $_SERVER['SCRIPT_FILENAME'] = "{$plan['root']}/{$plan['file']}";
        Output::hold($plan['marks'], $plan['kind'] !== 'app');
    }

    /** Removes one of the supervisor's values from `$_SERVER`. A long one comes in numbered parts. */
    public static function take(string $name): string
    {
        $value = '';
        for ($key = $name, $part = 1; isset($_SERVER[$key]); $key = $name . '_' . $part++) {
            $value .= $_SERVER[$key];
            unset($_SERVER[$key]);
        }
        return $value;
    }

    public static function failWith(\Throwable $error): void
    {
        self::fail(Failure::of($error, self::$plan['root']));
    }

    /** Only the first failure counts, since the others follow from it. */
    public static function fail(Failure $failure): void
    {
        if (self::$failed) {
            return;
        }
        self::$failed = true;
        Output::log(Output::take());
        Output::replace('');
        Events::fail($failure);
        if (!headers_sent()) {
            header('x-console-failed: 1', response_code: 500);
        }
    }

    /** The first of the shutdown functions. It also runs after `exit` and after a fatal error. */
    public static function shutDown(): void
    {
        self::reportFatalError();
        if (self::$mustReturn) {
            self::fail(new Failure('the function exited before it returned'));
        } elseif (!self::$answered && !self::$failed && self::$context) {
            try {
                self::send(null);
            } catch (\Throwable $error) {
                self::failWith($error);
            }
        }
        Output::end();
    }

    /** The last that we do, after the user's shutdown functions. */
    public static function close(): void
    {
        self::reportFatalError();
        self::saveSessions(true);
    }

    public static function saveSessions(bool $isLast): void
    {
        if (self::$hasSessions || (function_exists('session_id') && session_id() !== '')) {
            Sessions::save($isLast);
        }
    }

    /** Gives a function or a script what an application brings or finds for itself. */
    private static function prepareHandler(): void
    {
        if (self::$plan['autoload']) {
            require_once self::$plan['root'] . '/vendor/autoload.php';
        }
        $parsed = null;
        if (isset($_SERVER['CONTENT_TYPE'])) {
            $parsed = Input::parse($_SERVER['CONTENT_TYPE']);
        }
        if (self::$plan['provided']) {
            Libraries::provide();
        }
        if (self::$plan['context']) {
            self::$context = Context::make($parsed);
        }
        if (self::$plan['kind'] === 'script') {
            foreach (self::$context as $name => $object) {
                $GLOBALS[$name] = $object;
            }
        }
    }

    private static function send(mixed $result): void
    {
        self::$answered = true;
        if (self::$plan['kind'] !== 'app' && ($result !== null || self::$context)) {
            Reply::send($result, self::$context['response'] ?? null);
        }
    }

    private static function reportFatalError(): void
    {
        $error = error_get_last();
        if (!$error || !($error['type'] & self::FATAL_ERRORS) || self::$failed) {
            return;
        }
        // Room to say so, if memory has run out.
        ini_set('memory_limit', '-1');
        if ($error['type'] === E_ERROR && preg_match('/\A(Allowed memory size of|Out of memory)/', $error['message'])) {
            Events::send('retire');
            self::fail(new Failure('the function ran out of memory: its limit is ' . self::$plan['memory_mb'] . ' MB'));
        } else {
            self::fail(Failure::ofFatalError($error, self::$plan['root']));
        }
    }
}
