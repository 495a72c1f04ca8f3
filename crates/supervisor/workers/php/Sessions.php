<?php

declare(strict_types=1);

namespace FissionConsole;

/**
 * Lets all of a function's processes have the same sessions, though each has its own /tmp. PHP reads and writes its
 * usual files. Between calls, those that a cookie names are kept by the supervisor.
 */
final class Sessions
{
    /** As in the supervisor. A larger one stays in this process's file. */
    private const MAX_BYTES = 256 << 10;

    /** @var array<string, string|null> what the supervisor has under each id */
    private static array $kept = [];
    private static bool $isClosed = false;

    /** @param string $sessions lines of an id and its data in base64 */
    public static function restore(string $sessions): void
    {
        foreach (explode("\n", $sessions) as $line) {
            [$id, $data] = explode(' ', $line);
            file_put_contents(self::file($id), self::$kept[$id] = base64_decode($data));
        }
    }

    /** Tells the supervisor what has changed. */
    public static function save(bool $isLast): void
    {
        if (self::$isClosed) {
            return;
        }
        self::$isClosed = $isLast;
        if (session_status() === PHP_SESSION_ACTIVE && $isLast && session_module_name() === 'files') {
            session_write_close();
        }
        $current = session_id();
        if ($current !== '' && self::isInCookie($current)) {
            self::$kept += [$current => null];
        }
        foreach (self::$kept as $id => $before) {
            $file = self::file("$id");
            clearstatcache();
            $data = is_file($file) ? file_get_contents($file) : null;
            if ($data !== null && strlen($data) > self::MAX_BYTES) {
                error_log('this session is over 256 KB, so the function\'s other processes will not have it');
                $data = null;
            } elseif ($data !== null && $isLast) {
                unlink($file);
            }
            self::report("$id", $before, $data);
            self::$kept[$id] = $data;
        }
    }

    /** One that is unchanged is not sent, or it could undo what another call has just written. */
    private static function report(string $id, ?string $before, ?string $data): void
    {
        $seconds = (int) ini_get('session.gc_maxlifetime');
        if ($data === null) {
            $line = $before === null ? null : "remove $id";
        } elseif ($data === $before) {
            $line = $id === session_id() ? "renew $id $seconds" : null;
        } else {
            $line = "write $id $seconds " . base64_encode($data);
        }
        if ($line !== null) {
            Events::sendInParts('session', "$line\n");
        }
    }

    private static function isInCookie(string $id): bool
    {
        $set = preg_grep('/\Aset-cookie:[^=]*=' . preg_quote(rawurlencode($id), '/') . '(;|\z)/i', headers_list());
        return $set || in_array($id, $_COOKIE, true);
    }

    private static function file(string $id): string
    {
        return get_cfg_var('session.save_path') . "/sess_$id";
    }
}
