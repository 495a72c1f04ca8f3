<?php

declare(strict_types=1);

namespace FissionConsole;

/** Reads a result that has the shape of AWS Lambda's HTTP response. */
final class LambdaResult
{
    private const FIELDS = [
        'statusCode', 'statusDescription', 'headers', 'multiValueHeaders', 'cookies', 'body', 'isBase64Encoded',
    ];

    /** @return array{int, array<string, list<string>>, string}|null its status, headers and body; null for another */
    public static function read(mixed $result): ?array
    {
        $fields = $result instanceof \stdClass ? (array) $result : $result;
        $status = is_array($fields) ? $fields['statusCode'] ?? null : null;
        $hasStatus = (is_int($status) || is_string($status)) && preg_match('/\A\d+\z/', "$status");
        if (!$hasStatus || array_diff(array_keys($fields), self::FIELDS)) {
            return null;
        }
        [$body, $type] = self::body($fields);
        $headers = self::headers($fields) + ($body === '' ? [] : ['content-type' => [$type]]);
        return [(int) $status, $headers, $body];
    }

    /**
     * @param array<string, mixed> $fields
     * @return array{string, string} the body and its type
     */
    private static function body(array $fields): array
    {
        $body = $fields['body'] ?? '';
        if (!is_string($body)) {
            return [Json::encode($body), 'application/json'];
        }
        if (($fields['isBase64Encoded'] ?? false) !== true) {
            return [$body, 'text/plain; charset=utf-8'];
        }
        $bytes = base64_decode($body, true);
        if ($bytes === false) {
            throw new \ValueError('the result has isBase64Encoded, but its body is not base64');
        }
        return [$bytes, 'application/octet-stream'];
    }

    /**
     * @param array<string, mixed> $fields
     * @return array<string, list<string>>
     */
    private static function headers(array $fields): array
    {
        $headers = [];
        $cookies = ['set-cookie' => $fields['cookies'] ?? []];
        foreach ([$fields['headers'] ?? [], $fields['multiValueHeaders'] ?? [], $cookies] as $group) {
            foreach ((array) $group as $name => $values) {
                if (is_int($name)) {
                    throw new \ValueError("the result's headers must map names to values");
                }
                foreach ((array) $values as $value) {
                    $headers[strtolower($name)][] = is_bool($value) ? Json::encode($value) : "$value";
                }
            }
        }
        return array_map(fn (array $values): array => array_values(array_unique($values)), $headers);
    }
}
