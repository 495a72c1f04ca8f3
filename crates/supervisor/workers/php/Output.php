<?php

declare(strict_types=1);

namespace FissionConsole;

/**
 * Holds what is echoed, so that headers, a returned value or a failure can still take its place. It is sent when
 * the request ends, when the code flushes, or when there is too much to hold.
 */
final class Output
{
    private const MAX_HELD = 8 << 20;
    private const CHUNK = 8000;
    private const MARK = "\u{FEFF}";

    private static string $held = '';
    /** Once it is set, this is the body, and what is echoed goes to the log. */
    private static ?string $replacement = null;
    private static bool $dropsMarks = false;
    private static bool $guessesType = false;
    private static bool $isStreaming = false;
    /** Whether our buffer is there, which is then the lowest. The user's code may end it. */
    private static bool $isOpen = false;
    private static bool $isEnding = false;

    /** Dropping the byte order marks of included files costs a call for each `echo`. */
    public static function hold(bool $dropsMarks, bool $guessesType): void
    {
        self::$dropsMarks = $dropsMarks;
        self::$guessesType = $guessesType;
        self::open($dropsMarks ? 1 : self::CHUNK);
    }

    /** Removes and returns what was echoed and not yet sent. */
    public static function take(): string
    {
        if (self::$isOpen && ob_get_level() > 0) {
            self::endUpperBuffers();
            $echoed = self::$held . ob_get_contents();
            if (ob_get_length()) {
                ob_clean();
            }
        }
        $echoed ??= self::$held;
        self::$held = '';
        return $echoed;
    }

    /** Makes `$body` the rest of the response. */
    public static function replace(string $body): void
    {
        if (self::$isOpen && !self::$isStreaming) {
            self::$replacement = $body;
        } elseif ($body !== '') {
            self::begin($body, false);
            echo $body;
        }
    }

    public static function log(string $text): void
    {
        if ($text !== '') {
            file_put_contents('php://stderr', $text);
        }
    }

    /** From now on, what is echoed is sent at once. As in PHP's own, the user's buffers keep what they have. */
    public static function flush(): void
    {
        if (self::$isStreaming || !self::$isOpen || self::$replacement !== null) {
            return;
        }
        $upper = array_slice(ob_get_status(true), 1);
        if (array_diff(array_column($upper, 'name'), ['default output handler'])) {
            // Ours cannot be reached under a buffer that could not be made again. It passes on each full chunk.
            self::$isStreaming = true;
            ob_implicit_flush();
            return;
        }
        $contents = array_map(fn (): string => ob_get_clean(), $upper);
        ob_end_flush();
        // Code that flushes often calls ob_flush() too, which wants a buffer.
        self::open(1);
        foreach ($upper as $buffer) {
            ob_start(null, $buffer['chunk_size']);
            echo array_pop($contents);
        }
    }

    /** The request is ending: our buffer's end is no longer the user's doing. */
    public static function end(): void
    {
        self::$isEnding = true;
        if (!self::$isOpen || self::$isStreaming) {
            register_shutdown_function([Call::class, 'close']);
        }
    }

    /** Our buffer's handler. Returns what to send now. */
    public static function receive(string $chunk, int $phase): string
    {
        // An included file's byte order mark is printed by itself, from its first line.
        if (self::$dropsMarks && $chunk === self::MARK && (debug_backtrace(limit: 1)[0]['line'] ?? 0) === 1) {
            $chunk = '';
        }
        if ($phase & PHP_OUTPUT_HANDLER_CLEAN) {
            self::$held = '';
        } elseif (self::$replacement !== null) {
            self::log($chunk);
        } else {
            self::$held .= $chunk;
        }

        $isFinal = (bool) ($phase & PHP_OUTPUT_HANDLER_FINAL);
        $isWanted = $isFinal || self::$isStreaming || $phase & PHP_OUTPUT_HANDLER_FLUSH;
        if (!$isWanted && strlen(self::$held) <= self::MAX_HELD) {
            return '';
        }
        self::$isOpen = !$isFinal;
        $isWhole = $isFinal && self::$isEnding;
        if ($isWhole) {
            Call::close();
        } else {
            self::$isStreaming = true;
            ob_implicit_flush();
        }
        $body = self::$replacement ?? self::$held;
        self::$held = '';
        self::$replacement = self::$replacement === null ? null : '';
        self::begin($body, $isWhole);
        return $body;
    }

    private static function open(int $chunkSize): void
    {
        self::$isOpen = ob_start([self::class, 'receive'], $chunkSize);
    }

    private static function endUpperBuffers(): void
    {
        for ($level = ob_get_level(); $level > 1; $level--) {
            ob_end_flush();
        }
    }

    /** Completes the headers, if `$body` is the first to be sent. */
    private static function begin(string $body, bool $isWhole): void
    {
        if (headers_sent() || ($body === '' && !$isWhole)) {
            return;
        }
        if (!$isWhole) {
            // A browser follows a redirect before the body has ended.
            Call::saveSessions(false);
        } elseif ($body !== '' || $_SERVER['REQUEST_METHOD'] !== 'HEAD') {
            header('Content-Length: ' . strlen($body));
        }
        if (self::$guessesType) {
            $type = preg_match('/\A\s*<[!a-z]/i', $body) ? 'text/html' : 'text/plain';
            ini_set('default_mimetype', $body === '' ? '' : $type);
        }
    }
}
