<?php

declare(strict_types=1);

namespace FissionConsole;

use Nyholm\Psr7;

/** Makes the request, the response and the logger that a function or a script is given. */
final class Context
{
    /**
     * @param array<mixed>|null $parsedBody
     * @return array{request: object, response: object, logger: Logger}
     */
    public static function make(?array $parsedBody): array
    {
        $call = json_decode(Call::take('CONSOLE_REQUEST'), true);
        // PHP keeps no copy of a multipart body, so the supervisor sends one.
        $copy = base64_decode(Call::take('CONSOLE_BODY'));
        if (!class_exists(Psr7\ServerRequest::class)) {
            return ['request' => new MissingLibrary(), 'response' => new MissingLibrary(), 'logger' => new Logger()];
        }

        $headers = [];
        foreach ($call['headers'] as [$name, $value]) {
            $headers[ucwords($name, '-')][] = $value;
        }
        $uri = (new Psr7\Uri())->withScheme($call['scheme'])->withHost($call['host'])->withPort($call['port'])
            ->withPath($call['path'])->withQuery($_SERVER['QUERY_STRING']);
        $body = empty($_SERVER['CONTENT_LENGTH']) ? null : self::body($copy);
        // The function's variables are no part of a request, which may well be logged or sent back.
        $server = array_diff_key($_SERVER, $_ENV);
        $request = (new Psr7\ServerRequest($_SERVER['REQUEST_METHOD'], $uri, $headers, $body, '1.1', $server))
            ->withQueryParams($_GET)->withCookieParams($_COOKIE)->withParsedBody($parsedBody)
            ->withUploadedFiles(array_map(self::uploaded(...), $_FILES));
        foreach ($call['params'] as [$name, $value]) {
            $request = $request->withAttribute($name, $value);
        }
        return ['request' => $request, 'response' => new Psr7\Response(), 'logger' => new Logger()];
    }

    /** @return resource one that has a size, which php://input has not */
    private static function body(string $copy)
    {
        // Not php://temp, since PHP's own copy may already take half of /tmp.
        $body = fopen('php://memory', 'w+');
        if ($copy === '') {
            stream_copy_to_stream(fopen('php://input', 'r'), $body);
        } else {
            fwrite($body, $copy);
        }
        rewind($body);
        return $body;
    }

    /**
     * @param array<string, mixed> $field an entry of `$_FILES`, where `photos[]` has a list under each key
     * @return Psr7\UploadedFile|array<mixed>
     */
    private static function uploaded(array $field): Psr7\UploadedFile|array
    {
        ['tmp_name' => $path, 'size' => $size, 'error' => $error, 'name' => $name, 'type' => $type] = $field;
        if (!is_array($path)) {
            return new Psr7\UploadedFile($path, $size, $error, $name, $type);
        }
        $files = [];
        foreach (array_keys($path) as $key) {
            $files[$key] = self::uploaded(array_map(fn (array $values): mixed => $values[$key], $field));
        }
        return $files;
    }
}
