<?php

declare(strict_types=1);

namespace FissionConsole;

/** Checks a function's code without running a script or an application, and finds out once what each call needs. */
final class LoadCheck
{
    private const MAX_SEARCHED_FILES = 200;
    private const MAX_SEARCHED_BYTES = 2 << 20;
    /** Each way to reach the variables that a script is given. */
    private const USES_CONTEXT = '/[$\'"](request|response|logger)\b|\$\$|\$\{|get_defined_vars/';
    private const USES_PROVIDED = '/STDERR|STDOUT|\b(Psr|React|Nyholm)\\\\/i';

    private static bool $isScript;

    /** Returns whether to include the file, which only declares things or has the handler. */
    public static function begin(): bool
    {
        $load = json_decode(file_get_contents('php://input'), true, flags: JSON_THROW_ON_ERROR);
        ['file' => $file, 'symbol' => $symbol] = $config = $load['config'];
        $root = realpath($load['root']);
        $isApp = ($config['handler_style'] ?? '') === 'app';
        $exists = is_file("$root/$file");
        Call::prepare([
            'kind' => $isApp ? 'app' : ($symbol === '' ? 'script' : 'function'),
            'root' => $root,
            'folder' => $isApp && $exists ? dirname("$root/$file") : $root,
            'file' => $file,
            'symbol' => $symbol,
            'include' => $exists ? Bom::includePath("$root/$file") : '',
            'memory_mb' => $load['memory_mb'],
            'env' => (object) ($config['env'] ?? []),
            'autoload' => !$isApp && is_file("$root/vendor/autoload.php"),
            'libraries' => Libraries::folder(),
            'marks' => false,
            'context' => false,
            'provided' => false,
        ]);
        Call::$mustReturn = true;
        if (!$exists) {
            self::refuse("the entrypoint's file $file is missing");
        }
        // The files are new, but nothing is still writing them.
        ini_set('opcache.file_update_protection', '0');
        @mkdir((string) ini_get('session.save_path'), 0700);

        self::$isScript = $symbol === '' && Script::hasStatements(Bom::strip(file_get_contents("$root/$file")));
        if (self::$isScript) {
            self::compile();
        } elseif ($isApp) {
            self::refuse("$file has a handler or only declarations, and is no front controller: set handler_style to "
                . 'fission, or name a file such as public/index.php');
        } else {
            if (is_file("$root/vendor/autoload.php")) {
                require_once "$root/vendor/autoload.php";
            }
            Libraries::provide();
        }
        return !self::$isScript;
    }

    public static function end(): void
    {
        ['kind' => $kind, 'root' => $root, 'file' => $file, 'symbol' => $symbol] = $plan = Call::$plan;
        if (!self::$isScript && !is_callable($symbol)) {
            self::refuse(Script::lacksHandler($root, $file, $symbol));
        }
        if ($kind !== 'app') {
            $plan = self::search($root) + $plan;
        }
        if ($kind === 'function') {
            $hasParameters = (new \ReflectionFunction($symbol(...)))->getNumberOfParameters() > 0;
            $plan['context'] = $hasParameters || str_contains(file_get_contents("$root/$file"), 'func_get_arg');
        }
        $plan['provided'] = $plan['provided'] || $plan['context'] || $plan['autoload'];
        foreach (['.user.ini', '.htaccess'] as $settings) {
            if (is_file("{$plan['folder']}/$settings")) {
                error_log("$settings is not read here: use ini_set() and header()");
            }
        }

        Output::take(); // Each call prints it again.
        Call::$mustReturn = false;
        // Between NULs, since the file may have flushed some text.
        Output::replace("\0" . Json::encode($plan) . "\0");
        Events::send('loaded');
    }

    /** Ends the request. */
    private static function refuse(string $message): void
    {
        Call::fail(new Failure($message));
        exit;
    }

    /** Fails as including the file would, if it does not compile. */
    private static function compile(): void
    {
        ['root' => $root, 'file' => $file, 'include' => $include] = Call::$plan;
        if (ini_get('opcache.enable') && function_exists('opcache_compile_file')) {
            if (!@opcache_compile_file($include)) {
                // It hides a fatal error, which comes again here before anything has run.
                require $include;
            }
        } elseif (class_exists(\PhpToken::class)) {
            try {
                \PhpToken::tokenize(Bom::strip(file_get_contents("$root/$file")), TOKEN_PARSE);
            } catch (\CompileError $error) {
                self::refuse("ParseError: {$error->getMessage()} ($file:{$error->getLine()})");
            }
        }
    }

    /**
     * What the function's own files may need. A large project gets everything.
     *
     * @return array{marks: bool, context: bool, provided: bool}
     */
    private static function search(string $root): array
    {
        $needs = ['marks' => is_dir("$root/vendor"), 'context' => false, 'provided' => false];
        $folder = new \RecursiveDirectoryIterator($root, \FilesystemIterator::SKIP_DOTS);
        $isOwn = fn (\SplFileInfo $file): bool => $file->getPathname() !== "$root/vendor";
        [$files, $bytes] = [0, 0];
        foreach (new \RecursiveIteratorIterator(new \RecursiveCallbackFilterIterator($folder, $isOwn)) as $file) {
            $bytes += $file->getSize();
            if (++$files > self::MAX_SEARCHED_FILES || $bytes > self::MAX_SEARCHED_BYTES) {
                return array_map(fn (): bool => true, $needs);
            }
            $text = file_get_contents($file->getPathname());
            $needs['marks'] = $needs['marks'] || str_starts_with($text, Bom::MARK);
            $needs['context'] = $needs['context'] || preg_match(self::USES_CONTEXT, $text);
            $needs['provided'] = $needs['provided'] || preg_match(self::USES_PROVIDED, $text);
        }
        return $needs;
    }
}
