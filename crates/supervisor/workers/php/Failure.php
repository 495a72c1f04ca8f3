<?php

declare(strict_types=1);

namespace FissionConsole;

/** Why a call failed: one line with the cause and its place, and a trace. Paths are below `$root`. */
final class Failure
{
    private const MAX_CAUSE = 1000;
    private const MAX_TRACE = 16000;

    public readonly string $message;
    public readonly string $trace;

    public function __construct(string $message, string $trace = '', ?string $root = null)
    {
        $shorten = fn (string $text): string => $root === null ? $text : str_replace("$root/", '', $text);
        $this->message = $shorten(preg_replace('/[\r\n]+/', ' ', $message));
        $this->trace = $shorten(substr($trace, 0, self::MAX_TRACE));
    }

    /** The place is the innermost one in the user's own files. */
    public static function of(\Throwable $error, string $root): self
    {
        $place = '';
        $trace = $error::class . ": {$error->getMessage()}";
        foreach ([['file' => $error->getFile(), 'line' => $error->getLine()], ...$error->getTrace()] as $frame) {
            $file = $frame['file'] ?? null;
            if ($file === null || dirname($file) === __DIR__) {
                continue;
            }
            $trace .= "\n    at $file:{$frame['line']}";
            if (!$place && str_starts_with($file, "$root/") && !str_starts_with($file, "$root/vendor/")) {
                $place = " ($file:{$frame['line']})";
            }
        }
        $cause = substr($error->getMessage(), 0, self::MAX_CAUSE);
        return new self($error::class . ": $cause$place", $trace, $root);
    }

    /** @param array{message: string, file: string, line: int} $error as error_get_last() gives it */
    public static function ofFatalError(array $error, string $root): self
    {
        $cause = substr($error['message'], 0, self::MAX_CAUSE);
        return new self("Fatal error: $cause ({$error['file']}:{$error['line']})", '', $root);
    }
}
