<?php

declare(strict_types=1);

namespace FissionConsole;

/** Serves the files beside an application's front controller. */
final class StaticFiles
{
    /** Folders that are made to be served. Any other may hold settings and data, and gives only assets. */
    private const PUBLIC_FOLDERS = ['public', 'public_html', 'htdocs', 'httpdocs', 'web', 'webroot', 'www'];
    private const ASSETS = [
        'avif' => 'image/avif', 'css' => 'text/css', 'gif' => 'image/gif', 'ico' => 'image/x-icon',
        'jpeg' => 'image/jpeg', 'jpg' => 'image/jpeg', 'js' => 'text/javascript', 'mjs' => 'text/javascript',
        'mp3' => 'audio/mpeg', 'mp4' => 'video/mp4', 'ogg' => 'audio/ogg', 'otf' => 'font/otf', 'png' => 'image/png',
        'svg' => 'image/svg+xml', 'ttf' => 'font/ttf', 'wasm' => 'application/wasm', 'wav' => 'audio/wav',
        'webm' => 'video/webm', 'webmanifest' => 'application/manifest+json', 'webp' => 'image/webp',
        'woff' => 'font/woff', 'woff2' => 'font/woff2',
    ];
    private const DOCUMENTS = [
        'csv' => 'text/csv', 'htm' => 'text/html', 'html' => 'text/html', 'json' => 'application/json',
        'map' => 'application/json', 'md' => 'text/markdown', 'pdf' => 'application/pdf', 'txt' => 'text/plain',
        'xml' => 'application/xml', 'zip' => 'application/zip',
    ];
    /** A part that starts with a dot, or a name with PHP's extension anywhere, as in `index.php.bak`. */
    private const HIDDEN = '~/\.|\.(php\d?|phps|phtml|phar|pht|inc)(?![a-z0-9])~i';
    private const SNIFFED_BYTES = 8192;

    /** Answers with the file at this decoded path, if there is one to serve. */
    public static function serve(string $path): bool
    {
        ['root' => $root, 'folder' => $folder] = Call::$plan;
        $file = $folder . $path;
        if (!in_array($_SERVER['REQUEST_METHOD'], ['GET', 'HEAD'], true) || preg_match(self::HIDDEN, $path)) {
            return false;
        }
        // The real path is another one if there is a link on the way.
        $type = is_file($file) && realpath($file) === $file ? self::typeOf($root, $folder, $path) : null;
        if ($type !== null) {
            self::send($file, $type);
        }
        return $type !== null;
    }

    /** Null for a file that is not to be served. */
    private static function typeOf(string $root, string $folder, string $path): ?string
    {
        $extension = strtolower(pathinfo($path, PATHINFO_EXTENSION));
        $isPublic = $folder !== $root && in_array(basename($folder), self::PUBLIC_FOLDERS, true);
        $isAsset = isset(self::ASSETS[$extension]) && !preg_match('~/(vendor|node_modules)/~i', $path);
        if (!$isPublic && !$isAsset && $path !== '/robots.txt') {
            return null;
        }
        // A template or a stylesheet may be PHP under another extension.
        if (preg_match('/<\?(php\s|= ?\$)/i', file_get_contents($folder . $path, length: self::SNIFFED_BYTES))) {
            return null;
        }
        return self::ASSETS[$extension] ?? self::DOCUMENTS[$extension] ?? 'application/octet-stream';
    }

    private static function send(string $file, string $type): void
    {
        // From the content, since each process has its own copy with its own time.
        $tag = '"' . hash_file('xxh3', $file) . '"';
        header("ETag: $tag");
        header("Content-Type: $type");
        header('X-Content-Type-Options: nosniff');
        header('Accept-Ranges: bytes');
        if (str_contains($_SERVER['HTTP_IF_NONE_MATCH'] ?? '', $tag)) {
            http_response_code(304);
            return;
        }

        $size = filesize($file);
        $range = ($_SERVER['HTTP_IF_RANGE'] ?? $tag) === $tag ? self::range($_SERVER['HTTP_RANGE'] ?? '', $size) : null;
        [$first, $last] = $range ?? [0, $size - 1];
        if ($range && $first > $last) {
            header("Content-Range: bytes */$size", response_code: 416);
            return;
        }
        if ($range) {
            header("Content-Range: bytes $first-$last/$size", response_code: 206);
        }
        header('Content-Length: ' . ($last - $first + 1));
        if ($_SERVER['REQUEST_METHOD'] === 'GET') {
            ob_end_clean();
            stream_copy_to_stream(fopen($file, 'r'), fopen('php://output', 'w'), $last - $first + 1, $first);
        }
    }

    /** @return array{int, int}|null the first and last byte, if the header asks for one range */
    private static function range(string $header, int $size): ?array
    {
        if (!preg_match('/\Abytes=(?=.*\d)(\d{0,18})-(\d{0,18})\z/', $header, $ends)) {
            return null;
        }
        [, $first, $last] = $ends;
        if ($first === '') {
            return [max(0, $size - (int) $last), $size - 1];
        }
        return [(int) $first, $last === '' ? $size - 1 : min((int) $last, $size - 1)];
    }
}
