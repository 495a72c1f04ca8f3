<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ServerRequestInterface;

/** What handlers have without asking: the provided PSR-7 and PSR-3, and the standard streams. */
final class Libraries
{
    public const ADVICE = "PSR-7 is not installed: add nyholm/psr7 to the function's composer.json, "
        . "or with the local engine install the package php-nyholm-psr7";

    /** The function's own libraries come first, since Composer puts its loader at the front. */
    public static function provide(): void
    {
        spl_autoload_register([self::class, 'load']);
        // Only PHP's command line defines these.
        if (!defined('STDERR')) {
            define('STDERR', fopen('php://stderr', 'w'));
        }
        if (!defined('STDOUT')) {
            define('STDOUT', STDERR);
        }
    }

    public static function load(string $class): void
    {
        if ($class === 'React\Http\Message\Response') {
            class_exists(\Nyholm\Psr7\Response::class) or throw new \RuntimeException(self::ADVICE);
            class_alias(\Nyholm\Psr7\Response::class, $class);
            return;
        }
        if (!preg_match('/\A(Nyholm\\\\Psr7|Psr\\\\Http\\\\Message|Psr\\\\Log)\\\\/', $class)) {
            return;
        }
        ['libraries' => $folder] = Call::$plan;
        $file = "$folder/" . strtr($class, '\\', '/') . '.php';
        if (!realpath($file)) {
            if ($class === \Psr\Log\LoggerInterface::class) {
                // Only the name, for our logger and a function's type declarations.
                eval('namespace Psr\Log; interface LoggerInterface {}');
            }
        } elseif ($class === \Nyholm\Psr7\ServerRequest::class && self::hasVersion2()) {
            // Before 1.7, four of its methods lack the return type that version 2 of the interface wants.
            $source = file_get_contents($file, offset: strlen('<?php'));
            eval(preg_replace('/function with\w+\([^)]*\)(?=\s*\{)/', '$0: static', $source));
        } else {
            require $file;
        }
    }

    /** The folder that `CONSOLE_LIBRARIES` named, or else where the machine's packages put libraries. */
    public static function folder(): string
    {
        if ($named = get_cfg_var('console.libraries')) {
            return $named;
        }
        $folders = array_filter(explode(PATH_SEPARATOR, get_include_path()), fn (string $path): bool => $path !== '.');
        return current(array_filter($folders, fn (string $path): bool => is_dir("$path/Psr"))) ?: '/usr/share/php';
    }

    /** Whether the function brings psr/http-message 2, as Guzzle's users do. */
    private static function hasVersion2(): bool
    {
        return (new \ReflectionMethod(ServerRequestInterface::class, 'withQueryParams'))->hasReturnType();
    }
}
